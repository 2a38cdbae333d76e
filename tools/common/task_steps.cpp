#include "tools/common/task_steps.h"

#include "capture/cut/weights.h"
#include "capture/run/bundle_sources.h"
#include "kernels/run/work.h"

namespace firstdiff {

Bundle open_for_task(Worker& worker, const BundleFiles& files, Weights weights) {
  worker.send(Update::kStage, files.opening());
  Bundle bundle = open_bundle(files.path);
  worker.send(Update::kStage, Stage{Stage::Kind::kReadingFile, files.path});
  supply_weights(bundle, files.weights);
  if (weights == Weights::kNeeded) require_weights(bundle, !files.weights.empty());
  return bundle;
}

void announce_layers(Worker& worker, const Graph& graph) {
  Steps steps;
  for (const Layer& layer : graph.layers) {
    steps.names.push_back(layer.name);
    steps.work.push_back(work_of(graph, layer));
  }
  worker.send(Update::kSteps, steps);
}

Backend& load_backend(Worker& worker, const std::string& device, Notes& notes,
                      const pytorch::PythonChoice& python, const Graph& graph) {
  return worker.load_stack([&](const BackendOpener& open) {
    return pytorch::open_backend_for(graph, python, device, worker.stack(), open, notes);
  });
}

}  // namespace firstdiff
