#include "tools/pack/pack.h"

#include <algorithm>

#include "base/enum_names.h"
#include "capture/cut/rewrite.h"
#include "formats/arrays/array_files.h"
#include "formats/zip/zip_writer.h"
#include "kernels/core/backend.h"
#include "tools/pack/readme.h"
#include "tools/pack/script.h"

namespace firstdiff {
namespace {

/// Deflating gains at most this much on a bundle, whose values are compressed already.
constexpr int64_t kDeflatedBundleGain = 1 << 20;
constexpr int64_t kLargestDeflatedBundle = 32 << 20;

struct Candidate {
  bool suspect_alone = false;
  WholeOutputs outputs = WholeOutputs::kAll;
};

std::vector<Candidate> candidates_for(const Recording& recording, const PackOptions& options) {
  std::vector<Candidate> candidates;
  if (!options.suspect_alone) {
    candidates.push_back({false, WholeOutputs::kAll});
    if (recording.keep == Keep::kFull) candidates.push_back({false, WholeOutputs::kFinal});
    candidates.push_back({false, WholeOutputs::kNone});
  }
  if (options.suspect && (options.suspect_alone || recording.layers.size() > 1))
    candidates.insert(candidates.end(), {{true, WholeOutputs::kAll}, {true, WholeOutputs::kNone}});
  return candidates;
}

class Packer {
 public:
  Packer(const Bundle& bundle, const PackOptions& options, std::set<TensorId> shared,
         const std::filesystem::path& path)
      : bundle_(bundle),
        graph_(bundle.recording().graph),
        options_(options),
        shared_(std::move(shared)),
        path_(path) {
    for (const Source& source : graph_.sources) {
      if (options.no_weights && source.kind == SourceKind::kWeight && !source.recipe)
        shared_.insert(source.tensor);
    }
  }

  /// A script is preferred to an output's values, which a replay can compute again.
  PackSummary run() {
    const std::vector<Candidate> candidates = candidates_for(bundle_.recording(), options_);
    std::vector<Candidate> of_one_layer;
    for (const Candidate& candidate : candidates) {
      if (std::optional<PackSummary> summary = attempt(candidate, true)) return *summary;
      if (slice_for(candidate).layers.size() == 1) of_one_layer.push_back(candidate);
    }
    for (const Candidate& candidate : of_one_layer) {
      if (std::optional<PackSummary> summary = attempt(candidate, false)) return *summary;
    }
    fail_as_too_large(slice_for(candidates.back()));
  }

 private:
  [[nodiscard]] Slice slice_for(const Candidate& candidate) const {
    return candidate.suspect_alone ? slice_of(bundle_, {*options_.suspect}) : whole_slice(graph_);
  }

  std::optional<PackSummary> attempt(const Candidate& candidate, bool with_script) {
    const Slice slice = slice_for(candidate);
    RewriteOptions rewriting{
        candidate.outputs, shared_, {}, options_.max_bytes + kDeflatedBundleGain};
    if (candidate.suspect_alone) rewriting.notes.push_back(slice_note(graph_, slice));
    if (!options_.warning.empty()) rewriting.notes.push_back(options_.warning);
    const std::optional<Recording> packed = rewrite(bundle_, slice, rewriting, options_.scratch);
    if (!packed) return std::nullopt;
    PackSummary summary{
        .contents = partial_outputs(*packed).empty() ? PackContents::kFull : PackContents::kDigest,
        .model = graph_.name,
        .files = {"README.txt", "report.md", "bundle.h5"},
        .left_out = left_out_of(bundle_.recording(), slice, *packed),
        .layers = std::ssize(slice.layers),
        .abridged =
            slice.layers.size() < graph_.layers.size() || packed->keep != bundle_.recording().keep,
        .warning = options_.warning,
        .private_data = private_values(packed->graph)};
    if (candidate.suspect_alone) summary.contents = PackContents::kLayer;
    const std::optional<Script> script =
        slice.layers.size() == 1 ? script_for(slice, *packed, with_script, summary) : std::nullopt;
    if (script) {
      int64_t bytes = 0;
      for (const auto& [name, values] : script->data) bytes += byte_count(values->type());
      if (bytes / kBestDeflateRatio > options_.max_bytes) return std::nullopt;
    }
    write_zip(*packed, script, summary);
    return summary.bytes < options_.max_bytes ? std::optional(summary) : std::nullopt;
  }

  std::optional<Script> script_for(const Slice& slice, const Recording& packed, bool wanted,
                                   PackSummary& summary) const {
    try {
      if (options_.altered)
        fail<Unsupported>("it could not run the layer with{}", options_.replay_words);
      if (!wanted) fail<Unsupported>("its copy of the operands does not fit");
      if (std::ranges::any_of(packed.graph.sources, &Source::left_out))
        fail<Unsupported>("it would need the weights");
      return write_script(model_of(bundle_, slice), options_.fault, options_.on_gpu);
    } catch (const Unsupported& reason) {
      summary.left_out.push_back(text("a PyTorch script, since {}", reason.what()));
      return std::nullopt;
    }
  }

  void write_zip(const Recording& packed, const std::optional<Script>& script,
                 PackSummary& summary) const {
    if (script) {
      summary.files.emplace_back("repro.py");
      for (const auto& [name, values] : script->data) summary.files.push_back(name);
    }
    ZipWriter zip(path_);
    zip.add_text("README.txt", readme_text(summary, packed, options_.replay_words));
    zip.add_text("report.md", options_.markdown);
    zip.add_file("bundle.h5", options_.scratch,
                 file_size(options_.scratch) < kLargestDeflatedBundle);
    if (script) {
      zip.add_text("repro.py", script->source);
      for (const auto& [name, values] : script->data) zip.add(name, *npy_file_bytes(values), true);
    }
    zip.finish();
    summary.bytes = static_cast<int64_t>(file_size(path_));
  }

  [[noreturn]] void fail_as_too_large(const Slice& least) const {
    constexpr size_t kNamed = 5;
    std::vector<std::pair<int64_t, std::string>> parts;
    int64_t total = 0;
    bool weights = false;
    for (const Source& source : least.graph.sources) {
      if (source.recipe || source.left_out || shared_.contains(least.origins[source.tensor]))
        continue;
      const Tensor& tensor = least.graph.tensor(source.tensor);
      total += byte_count(tensor.type);
      weights |= source.kind == SourceKind::kWeight;
      parts.emplace_back(
          byte_count(tensor.type),
          text("\n  {}  '{}' ({}, {})", size_text(byte_count(tensor.type)), printable(tensor.name),
               name_of(source.kind), type_text(tensor.type)));
    }
    std::sort(parts.rbegin(), parts.rend());
    parts.resize(std::min(parts.size(), kNamed));
    std::string largest = parts.empty() ? "" : ", the largest being:";
    for (const auto& [bytes, line] : parts) largest += line;
    fail(
        "nothing fits in {}. The least, {} with digests, samples and findings, also needs {} of "
        "inputs and weights before compression{}\nTry {}{}, or a larger --max-size",
        size_text(options_.max_bytes), count_text(std::ssize(least.layers), "layer"),
        size_text(total), largest,
        options_.suspect ? "firstdiff reduce" : "--layer NAME (no layer fails here)",
        weights ? ", --no-weights" : "");
  }

  static constexpr int64_t kBestDeflateRatio = 100;  ///< The most that is hoped for.

  const Bundle& bundle_;
  const Graph& graph_;
  const PackOptions& options_;
  std::set<TensorId> shared_;
  const std::filesystem::path& path_;
};

}  // namespace

PackSummary pack(const Bundle& bundle, const PackOptions& options, std::set<TensorId> shared,
                 const std::filesystem::path& path) {
  return Packer(bundle, options, std::move(shared), path).run();
}

}  // namespace firstdiff
