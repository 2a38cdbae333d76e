#include "compare/replay/bundle_comparison.h"

#include <algorithm>

#include "base/error.h"
#include "capture/run/bundle_sources.h"
#include "capture/run/precision.h"
#include "compare/align/array_pieces.h"
#include "compare/align/sources.h"
#include "compare/replay/check.h"
#include "compare/replay/layer_comparison.h"
#include "compare/replay/program_comparison.h"

namespace firstdiff {
namespace {

/// What must agree for two layers to be the same computation. Dtypes may differ.
std::string call_text(const Graph& graph, const Layer& layer) {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  for (const TensorId id : layer.inputs) {
    inputs.push_back(id == kNoTensor ? "none"
                                     : text("{} {}", graph.tensor(id).name,
                                            shape_text(graph.tensor(id).type.shape)));
  }
  for (const auto& [id, role] : layer.outputs) {
    outputs.push_back(role == Role::kUndefined ? "undefined"
                                               : shape_text(graph.tensor(id).type.shape));
  }
  return text("'{}', {}({}) -> {}", layer.name, layer.op == kOpaque ? layer.call : layer.op,
              join(inputs, ", "), join(outputs, ", "));
}

Attributes without_dtypes(Attributes attributes) {
  std::erase_if(attributes,
                [](const auto& entry) { return named_dtype(entry.second).has_value(); });
  return attributes;
}

void require_same_model(const Graph& a, const Graph& b) {
  constexpr const char* kLead = "the bundles are not of the same model";
  for (size_t i = 0; i < std::min(a.layers.size(), b.layers.size()); ++i) {
    if (call_text(a, a.layers[i]) != call_text(b, b.layers[i])) {
      fail("{}: layer {} is {} in the first and {} in the second", kLead, i + 1,
           call_text(a, a.layers[i]), call_text(b, b.layers[i]));
    }
    if (without_dtypes(a.layers[i].attributes) != without_dtypes(b.layers[i].attributes)) {
      fail("{}: layer '{}' has different attributes in the two", kLead, a.layers[i].name);
    }
  }
  if (a.layers.size() != b.layers.size()) {
    fail("{}: the first has {} and the second {}", kLead, count_text(std::ssize(a.layers), "layer"),
         b.layers.size());
  }
}

/// Whether two arrays of different dtypes could be roundings of the same values.
bool agree_after_rounding(const ArrayPtr& a, const ArrayPtr& b) {
  const auto agree = [](const View& x, const View& y) {
    for (int64_t i = 0, count = x.count(); i < count; ++i) {
      if (!align::are_roundings(x.real(i), x.dtype, y.real(i), y.dtype)) return false;
    }
    return true;
  };
  return std::ranges::all_of(align::compare_in_pieces(*a, *b, agree),
                             [](const auto& piece) { return piece.first; });
}

/// Bundles with different inputs could both be right, and would then pass as `rounding`.
void require_same_sources(const Bundle& first, const Bundle& second) {
  const Recording& a = first.recording();
  const Recording& b = second.recording();
  std::map<std::string, const Source*> others;
  for (const Source& source : b.graph.sources) others[b.graph.tensor(source.tensor).name] = &source;
  for (const Source& source : a.graph.sources) {
    const Tensor& tensor = a.graph.tensor(source.tensor);
    const auto found = others.find(tensor.name);
    if (found == others.end()) continue;
    const Source& other = *found->second;
    const TensorType& other_type = b.graph.tensor(other.tensor).type;
    bool same = tensor.type == other_type &&
                a.tensors[source.tensor]->digests == b.tensors[other.tensor]->digests;
    if (tensor.type.shape == other_type.shape && tensor.type.dtype != other_type.dtype) {
      same = (source.recipe && source.recipe == other.recipe) ||
             agree_after_rounding(extract_tensor(first, tensor.name),
                                  extract_tensor(second, tensor.name));
    }
    if (!same) {
      fail(
          "the bundles were captured with different values of '{}', so their outputs cannot be "
          "compared. Use the same --input and --seed for both, or `check` each alone",
          tensor.name);
    }
  }
}

/// Two captures of one ONNX or JSON model, whose layers are the same.
void compare_captures(Report& report, StoredSides& sides, Progress& progress) {
  const Graph& graph = sides.bundle(align::kCapture).recording().graph;
  FinalOutputs finals(sides.bundle(align::kCapture).recording());
  for (int64_t index = 0; index < std::ssize(graph.layers); ++index) {
    progress.enter(index, Phase::kJudging);
    LayerReport& row = report.layers[index];
    const std::vector<OutputPair> pairs = sides.output_pairs({index, index});
    compare_sides(row, pairs, report.judge);
    sides.take_details(index, row, {index, index}, pairs, report.notes);
    finals.take(graph.layers[index], pairs);
  }
  report.outputs = finals.reports();
}

Report judged_outline(const Bundle& bundle, const std::optional<Tolerance>& tolerance) {
  Report report = outline("compare", bundle.recording());
  current_findings(bundle, tolerance, into_capture_side(report), report.notes);
  return report;
}

}  // namespace

Report compare_bundles(const Bundle& capture, const Bundle& replay, Judge judge,
                       const std::optional<Tolerance>& tolerance, Progress& progress,
                       DetailCollector* details) {
  std::optional<align::Runs> runs;
  std::optional<align::Pairing> pairing;
  if (has_framework_calls(capture.recording().graph) &&
      has_framework_calls(replay.recording().graph)) {
    pairing.emplace(runs.emplace(align::Runs{align::Run(capture), align::Run(replay)}));
  } else {
    require_same_model(capture.recording().graph, replay.recording().graph);
    require_same_sources(capture, replay);
  }
  Report report = judged_outline(capture, tolerance);
  Report second = judged_outline(replay, tolerance);
  report.judge = judge;
  report.replay_stack = replay.recording().stack;
  for (const Note& note : second.notes) {
    if (std::ranges::count(report.notes, note) == 0)
      report.notes.push_back("replay: " + note.sentence());
  }
  StoredSides sides({&capture, &replay}, tolerance, details);
  if (runs && pairing) {
    compare_programs(report, std::move(second.layers), {*runs, *pairing, sides, progress});
  } else {
    for (size_t i = 0; i < report.layers.size(); ++i)
      report.layers[i].replay = std::move(second.layers[i].capture);
    compare_captures(report, sides, progress);
  }
  report.finished = true;
  return report;
}

}  // namespace firstdiff
