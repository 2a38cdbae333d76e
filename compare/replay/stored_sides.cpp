#include "compare/replay/stored_sides.h"

#include "capture/run/bundle_sources.h"
#include "capture/run/precision.h"
#include "compare/replay/detail_collector.h"
#include "kernels/cpu/cpu_device.h"

namespace firstdiff {

/// Loads a bundle's layers on the CPU, one after another, for the HTML report's pictures.
class StoredSides::StoredLayers {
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

StoredSides::StoredSides(const align::Both<const Bundle*>& bundles,
                         const std::optional<Tolerance>& tolerance, DetailCollector* details)
    : bundles_(bundles), details_(details) {
  if (details == nullptr) return;
  for (const size_t side : align::kSides)
    layers_.at(side) = std::make_unique<StoredLayers>(bundle(side), tolerance);
}

StoredSides::~StoredSides() = default;

std::vector<OutputPair> StoredSides::output_pairs(const align::Row& layers) {
  open_.clear();
  std::vector<OutputPair> pairs;
  const auto values = [&](size_t side, size_t output) {
    const Layer& layer = bundle(side).recording().graph.layers[layers.at(side)];
    return open_.emplace_back(bundle(side), layer.outputs[output].tensor).known();
  };
  for (const size_t output : align::outputs_in_common(bundle(align::kCapture).recording(),
                                                      bundle(align::kReplay).recording(), layers)) {
    OutputPair pair{static_cast<int64_t>(output), values(align::kCapture, output),
                    values(align::kReplay, output)};
    if (!pair.same_bits() && pair.capture.all != nullptr && pair.replay.all != nullptr)
      pair.difference = streamed_difference(*pair.capture.all, *pair.replay.all);
    pairs.push_back(std::move(pair));
  }
  return pairs;
}

void StoredSides::take_details(int64_t index, const LayerReport& row, const align::Row& layers,
                               const std::vector<OutputPair>& pairs, Notes& notes) {
  if (details_ == nullptr) return;
  align::Both<std::optional<LoadedSide>> loaded;
  for (const size_t side : align::kSides) {
    if (layers.at(side) != align::kNoLayer)
      loaded.at(side) = layers_.at(side)->load(layers.at(side), notes);
  }
  details_->take(index, row, pairs, loaded[align::kCapture], loaded[align::kReplay]);
}

}  // namespace firstdiff
