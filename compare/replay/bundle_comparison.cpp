#include "compare/replay/bundle_comparison.h"

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "capture/pytorch/composites.h"
#include "capture/run/bundle_sources.h"
#include "capture/run/precision.h"
#include "compare/replay/check.h"
#include "compare/replay/detail_collector.h"
#include "compare/replay/layer_comparison.h"
#include "formats/core/custom_kernel.h"
#include "kernels/cpu/cpu_device.h"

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
  constexpr int64_t kPiece = kChunkBytes / 2;
  const std::array formats{format_of(a->type().dtype), format_of(b->type().dtype)};
  const double largest = std::min(formats[0].largest(), formats[1].largest());
  const int64_t count = element_count(a->type().shape);
  std::array<std::vector<double>, 2> values;
  for (int64_t start = 0; start < count; start += kPiece) {
    for (size_t side = 0; side < 2; ++side) {
      values[side].resize(std::min(kPiece, count - start));
      converted(side == 0 ? a : b, DType::kFloat64)
          ->read(start * 8, std::as_writable_bytes(std::span(values[side])));
    }
    const auto near = [&](double x, double y) {
      const double gap =
          magnitude(math::clamp(x, -largest, largest) - math::clamp(y, -largest, largest));
      return gap <= std::max(formats[0].spacing(x), formats[1].spacing(x)) ||
             (is_nan(x) && is_nan(y));
    };
    if (!std::equal(values[0].begin(), values[0].end(), values[1].begin(), near)) return false;
  }
  return true;
}

/// An input that a composite function is the first to read is a copy of what its operators read.
bool is_copy_for_composite(const Graph& graph, TensorId source) {
  const auto in_its_storage = [&](TensorId id) {
    return id != kNoTensor && graph.tensor(id).storage == graph.tensor(source).storage;
  };
  const auto reader = std::ranges::find_if(graph.layers, [&](const Layer& layer) {
    return std::ranges::any_of(layer.inputs, in_its_storage);
  });
  return reader != graph.layers.end() && pytorch::is_composite(*reader);
}

/// A kernel's output is one of its operands, and may hold anything before it is written.
bool is_written_by_kernel(const Graph& graph, TensorId source) {
  const auto is_in_its_storage = [&](const Output& output) {
    return graph.tensor(output.tensor).storage == graph.tensor(source).storage;
  };
  return std::ranges::any_of(graph.layers, [&](const Layer& layer) {
    return std::ranges::any_of(layer.outputs, is_in_its_storage) && is_custom_kernel(layer) &&
           std::ranges::count(layer.inputs, source) > 0;
  });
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
    if (!same && !is_copy_for_composite(a.graph, source.tensor) &&
        !is_written_by_kernel(a.graph, source.tensor)) {
      fail(
          "the bundles were captured with different values of '{}', so their outputs cannot be "
          "compared. Use the same --input and --seed for both, or `check` each alone",
          tensor.name);
    }
  }
}

/// The outputs of a layer that both bundles have. They borrow the values that are added to `open`.
std::vector<OutputPair> output_pairs(const Bundle& capture, const Bundle& replay, size_t index,
                                     std::deque<BundleValues>& open) {
  std::vector<OutputPair> pairs;
  const auto& first = capture.recording().graph.layers[index].outputs;
  const auto& second = replay.recording().graph.layers[index].outputs;
  for (int64_t i = 0; i < std::ssize(first); ++i) {
    if (!capture.recording().tensors[first[i].tensor] ||
        !replay.recording().tensors[second[i].tensor])
      continue;
    OutputPair pair{i, open.emplace_back(capture, first[i].tensor).known(),
                    open.emplace_back(replay, second[i].tensor).known()};
    if (!pair.same_bits() && pair.capture.all != nullptr && pair.replay.all != nullptr) {
      pair.difference = streamed_difference(*pair.capture.all, *pair.replay.all);
    }
    pairs.push_back(std::move(pair));
  }
  return pairs;
}

/// Loads a bundle's layers on the CPU, one after another, for the HTML report's pictures.
class StoredLayers {
 public:
  StoredLayers(const Bundle& bundle, const std::optional<Tolerance>& tolerance)
      : bundle_(bundle),
        graph_(with_tolerance(bundle.recording().graph, tolerance)),
        transfer_(cpu_device()),
        memory_(std::in_place, graph_, cpu_device(), bundle_sources(bundle, transfer_)) {}

  /// The result lasts until the next call. Empty where the bundle lacks values.
  std::optional<LoadedSide> load(int64_t index, Notes& notes) {
    layer_.reset();
    if (!memory_) return std::nullopt;
    const LayerRecord& record = bundle_.recording().layers[index];
    const std::vector<ArrayPtr> outputs = stored_outputs(bundle_, graph_.layers[index]);
    if (record.status != LayerStatus::kRan || outputs.empty()) {
      memory_->pass_over(index);
      return std::nullopt;
    }
    try {
      layer_.emplace(*memory_, index, quiet_).load(transfer_, outputs, record.launch);
      return loaded_side(*layer_);
    } catch (const Error& error) {  // The comparison itself does not need these values.
      notes.push_back(
          text("a bundle's errors are drawn only up to layer {}: {}", index, error.what()));
      layer_.reset();
      memory_.reset();
      return std::nullopt;
    }
  }

 private:
  const Bundle& bundle_;
  Graph graph_;
  Transfer transfer_;
  Progress quiet_;
  std::optional<GraphMemory> memory_;
  std::optional<LayerRun> layer_;
};

}  // namespace

Report compare_bundles(const Bundle& capture, const Bundle& replay, Judge judge,
                       const std::optional<Tolerance>& tolerance, Progress& progress,
                       DetailCollector* details) {
  const Graph& graph = capture.recording().graph;
  require_same_model(graph, replay.recording().graph);
  Report report = outline("compare", capture.recording());
  report.judge = judge;
  report.replay_stack = replay.recording().stack;
  for (const Note& note : replay.recording().notes) {
    if (std::ranges::count(report.notes, note) == 0)
      report.notes.push_back("replay: " + note.sentence());
  }
  require_same_sources(capture, replay);
  current_findings(capture, tolerance, into_capture_side(report), report.notes);
  current_findings(
      replay, tolerance,
      [&](int64_t index, LayerRecord record) { report.layers[index].replay = std::move(record); },
      report.notes);

  FinalOutputs finals(capture.recording());
  std::deque<StoredLayers> stored;
  if (details != nullptr) {
    for (const Bundle* bundle : {&capture, &replay}) stored.emplace_back(*bundle, tolerance);
  }
  for (int64_t index = 0; index < std::ssize(graph.layers); ++index) {
    progress.enter(index, Phase::kJudging);
    LayerReport& row = report.layers[index];
    std::deque<BundleValues> open;
    const std::vector<OutputPair> pairs = output_pairs(capture, replay, index, open);
    compare_sides(row, pairs, judge);
    if (details != nullptr) {
      const std::optional<LoadedSide> captured = stored[0].load(index, report.notes);
      details->take(index, row, pairs, captured, stored[1].load(index, report.notes));
    }
    finals.take(graph.layers[index], pairs);
  }
  report.outputs = finals.reports();
  report.finished = true;
  return report;
}

}  // namespace firstdiff
