#include "compare/replay/replay_walk.h"

#include "capture/run/bundle_sources.h"

namespace firstdiff {
namespace {

/// The stored outputs of a random layer, or else nothing. A layer that takes its random numbers as
/// an operand reuses them only while its inputs are the captured ones.
std::vector<ArrayPtr> random_outputs(const Bundle& bundle, int64_t index, const LayerRun& layer) {
  const LayerRecord& captured = bundle.recording().layers[index];
  const std::optional<FrameworkCall>& framework = layer.layer().framework;
  const bool drawn = framework && framework->arguments.empty() &&
                     captured.input_digests == layer.record().input_digests;
  if (captured.status != LayerStatus::kRan || !(drawn || is_reused(layer.layer()))) return {};
  return stored_outputs(bundle, layer.layer());
}

}  // namespace

void walk_replay(const ReplayWalk& walk, int64_t count,
                 const std::function<void(int64_t, LayerRun&)>& visit) {
  GraphMemory memory(walk.graph, walk.backend.device(), bundle_sources(walk.bundle, walk.transfer));
  for (int64_t index = 0; index < count; ++index) {
    LayerRun layer(memory, index, walk.progress);
    const std::vector<ArrayPtr> reused = random_outputs(walk.bundle, index, layer);
    if (reused.empty()) {
      layer.run(walk.backend, walk.tuning);
    } else {
      if (is_reused(layer.layer())) layer.draw_afresh(walk.backend, walk.tuning);
      layer.load(walk.transfer, reused, {.library = kRecordedLibrary});
    }
    visit(index, layer);
    if (layer.ran()) continue;
    // The layers after one that cannot run here continue from what it gave at capture.
    const std::vector<ArrayPtr> outputs = stored_outputs(walk.bundle, layer.layer());
    for (int64_t i = 0; i < std::ssize(outputs); ++i) {
      if (outputs[i]) layer.replace(i, walk.transfer, *outputs[i]);
    }
  }
}

}  // namespace firstdiff
