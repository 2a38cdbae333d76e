#include "tools/pack/readme.h"

#include <algorithm>

#include "base/text.h"
#include "capture/cut/weights.h"
#include "compare/report/sanitized.h"

namespace firstdiff {

std::vector<TensorId> partial_outputs(const Recording& recording) {
  std::vector<TensorId> ids;
  for (const Layer& layer : recording.graph.layers) {
    for (const Output& output : layer.outputs) {
      const std::optional<TensorRecord>& record = recording.tensors[output.tensor];
      if (record && record->stored != Stored::kAll) ids.push_back(output.tensor);
    }
  }
  return ids;
}

std::vector<std::string> left_out_of(const Recording& whole, const Slice& slice,
                                     const Recording& packed) {
  std::vector<std::string> sentences;
  if (const int64_t dropped = std::ssize(whole.layers) - std::ssize(slice.layers))
    sentences.push_back(text("{} of {} layers", dropped, whole.layers.size()));
  if (const std::vector<TensorId> sampled = partial_outputs(packed); !sampled.empty()) {
    int64_t bytes = 0;
    for (const TensorId id : sampled) bytes += byte_count(packed.graph.tensor(id).type);
    sentences.push_back(text("the values of {} ({}), apart from hashes, samples and findings",
                             count_text(std::ssize(sampled), "output"), size_text(bytes)));
  }
  if (const int64_t weights = std::ranges::count_if(packed.graph.sources, &Source::left_out)) {
    sentences.push_back(text("{}, named by hash in README.txt; a replay needs --weights FILE",
                             count_text(weights, "weight")));
  }
  return sentences;
}

std::string readme_text(const PackSummary& summary, const Recording& packed,
                        const std::string& replay_words) {
  std::string hashes;
  for (const Source& source : packed.graph.sources) {
    if (source.left_out) hashes += "  " + sanitized(hashed_name(packed, source.tensor)) + "\n";
  }
  const bool script = !summary.script.empty();
  return text("This zip was made by firstdiff " FIRSTDIFF_VERSION
              ". Open report.html to see what was found, and with which\n"
              "GPU and libraries. report.md says the same in short.\n\n"
              "To run it here, without unpacking it:\n\n"
              "    firstdiff compare THIS.zip{}{}\n\n"
              "With --judge replay it exits with 1 only if the fault shows here too.\n{}\n{}{}",
              replay_words, hashes.empty() ? "" : " --weights FILE",
              script ? "\nOr unpack it, and run one layer on the operands in data/, with only "
                       "PyTorch and NumPy:\n\n    python repro.py\n"
                     : "",
              summary_text(summary), hashes.empty() ? "" : "\nThe weights to supply:\n" + hashes);
}

}  // namespace firstdiff
