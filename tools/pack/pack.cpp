#include "tools/pack/pack.h"

#include <algorithm>

#include "base/enum_names.h"
#include "capture/cut/rewrite.h"
#include "formats/arrays/array_files.h"
#include "formats/zip/zip_writer.h"
#include "kernels/core/backend.h"
#include "tools/pack/readme.h"

namespace firstdiff {
namespace {

/// Deflating gains at most this much on a bundle, whose values are compressed already.
constexpr int64_t kDeflatedBundleGain = 1 << 20;
constexpr int64_t kLargestDeflatedBundle = 32 << 20;

struct Candidate {
  bool suspect_alone = false;
  WholeOutputs outputs = WholeOutputs::kAll;
  bool is_too_large = false;  ///< Even without a script or a page.
};

/// What a zip has beside its bundle.
struct Extras {
  bool script = true;
  bool whole_page = true;
};

void add_script(ZipWriter& zip, const Script& script) {
  zip.add_text("repro.py", script.source);
  for (const auto& [name, values] : script.data) zip.add(name, *npy_file_bytes(values), true);
}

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
      if (options.no_weights && source.kind == SourceKind::kWeight && is_private(source))
        shared_.insert(source.tensor);
    }
  }

  /// A suspect's script is preferred to values that a replay can compute again, and to other
  /// layers. The charts are the last to go.
  PackSummary run() {
    prepare_script();
    std::vector<Candidate> candidates = candidates_for(bundle_.recording(), options_);
    const bool comes_first = script_ && options_.script.subject.is_suspect();
    std::vector<std::pair<Candidate*, Extras>> order;
    for (Candidate& candidate : candidates) {
      if (comes_first) order.emplace_back(&candidate, Extras{});
    }
    if (comes_first) order.emplace_back(&candidates.back(), Extras{.whole_page = false});
    for (Candidate& candidate : candidates) {
      if (script_ && !comes_first) order.emplace_back(&candidate, Extras{});
      order.emplace_back(&candidate, Extras{.script = false});
    }
    order.emplace_back(&candidates.back(), Extras{false, false});
    for (const auto& [candidate, extras] : order) {
      if (std::optional<PackSummary> summary = attempt(*candidate, extras)) return *summary;
    }
    fail_as_too_large(slice_for(candidates.back()));
  }

 private:
  void prepare_script() {
    // Deflating takes long, so great gains are hoped for only where the layer is all there is.
    const int64_t best_ratio = options_.suspect_alone || graph_.layers.size() == 1 ? 100 : 8;
    const int64_t most_bytes = std::min(options_.max_bytes, int64_t{1} << 50) * best_ratio;
    try {
      script_ = script_of_layer(bundle_, options_.script, shared_, most_bytes);
    } catch (const Unsupported& reason) {
      why_no_script_ = reason.what();
      return;
    }
    ZipWriter zip(path_);
    add_script(zip, *script_);
    zip.finish();
    script_bytes_ = static_cast<int64_t>(file_size(path_));
    if (script_bytes_ >= options_.max_bytes) script_.reset();
  }

  [[nodiscard]] Slice slice_for(const Candidate& candidate) const {
    return candidate.suspect_alone ? slice_of(bundle_, {*options_.suspect}) : whole_slice(graph_);
  }

  std::optional<PackSummary> attempt(Candidate& candidate, Extras extras) {
    if (candidate.is_too_large) return std::nullopt;
    const Slice slice = slice_for(candidate);
    RewriteOptions rewriting{
        candidate.outputs, shared_, {}, options_.max_bytes + kDeflatedBundleGain};
    if (candidate.suspect_alone) rewriting.notes.push_back(slice_note(graph_, slice));
    if (!options_.warning.empty()) rewriting.notes.push_back(options_.warning);
    const std::optional<Recording> packed = rewrite(bundle_, slice, rewriting, options_.scratch);
    candidate.is_too_large = !packed;
    if (!packed) return std::nullopt;
    if (extras.script &&
        static_cast<int64_t>(file_size(options_.scratch)) + script_bytes_ > rewriting.most_bytes)
      return std::nullopt;
    extras.whole_page &= !options_.page.empty();
    PackSummary summary{
        .contents = partial_outputs(*packed).empty() ? PackContents::kFull : PackContents::kDigest,
        .model = graph_.name,
        .files = {"README.txt", "report.md", "report.html", "bundle.h5"},
        .left_out = left_out_of(bundle_.recording(), slice, *packed),
        .layers = std::ssize(slice.layers),
        .abridged =
            slice.layers.size() < graph_.layers.size() || packed->keep != bundle_.recording().keep,
        .warning = options_.warning,
        .private_data = private_values(packed->graph)};
    if (candidate.suspect_alone) summary.contents = PackContents::kLayer;
    describe_extras(extras, summary);
    write_zip(*packed, extras, summary);
    return summary.bytes < options_.max_bytes ? std::optional(summary) : std::nullopt;
  }

  void describe_extras(Extras extras, PackSummary& summary) const {
    if (!extras.whole_page) summary.left_out.emplace_back("the charts of report.html");
    if (!extras.script) {
      summary.left_out.push_back("a PyTorch script, since " + why_no_script_);
      return;
    }
    const auto [layer, kind] = options_.script.subject;
    summary.script =
        text("layer {}, '{}', {}", layer + 1, graph_.layers.at(layer).name, subject_words(kind));
    summary.files.emplace_back("repro.py");
    for (const auto& [name, values] : script_->data) summary.files.push_back(name);
  }

  void write_zip(const Recording& packed, Extras extras, PackSummary& summary) const {
    ZipWriter zip(path_);
    zip.add_text("README.txt", readme_text(summary, packed, options_.replay_words));
    zip.add_text("report.md", options_.markdown);
    zip.add_text("report.html", extras.whole_page ? options_.page : options_.short_page);
    zip.add_file("bundle.h5", options_.scratch,
                 file_size(options_.scratch) < kLargestDeflatedBundle);
    if (extras.script) add_script(zip, *script_);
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

  const Bundle& bundle_;
  const Graph& graph_;
  const PackOptions& options_;
  std::set<TensorId> shared_;
  const std::filesystem::path& path_;
  std::optional<Script> script_;
  int64_t script_bytes_ = 0;  ///< In a zip.
  std::string why_no_script_ = kOperandsDoNotFit;
};

}  // namespace

PackSummary pack(const Bundle& bundle, const PackOptions& options, std::set<TensorId> shared,
                 const std::filesystem::path& path) {
  return Packer(bundle, options, std::move(shared), path).run();
}

}  // namespace firstdiff
