#include "tools/reduce/recomputed_operands.h"

#include <set>

#include "capture/cut/slice.h"
#include "capture/record/tensor_writer.h"
#include "compare/replay/replay_walk.h"

namespace firstdiff {

void recompute_operands(const Bundle& bundle, const std::vector<int64_t>& layers, Backend& backend,
                        const Tuning& tuning, const std::filesystem::path& path,
                        Progress& progress) {
  Recording recording = bundle.recording();
  const Graph& graph = bundle.recording().graph;
  std::set<TensorId> undefined;
  for (const Layer& layer : graph.layers) {
    for (const auto& [id, role] : layer.outputs) {
      if (role == Role::kUndefined) undefined.insert(id);
    }
  }
  const Slice slice = slice_of(graph, layers, [&](TensorId id) { return !undefined.contains(id); });
  const std::set<TensorId> wanted(slice.origins.begin(), slice.origins.end());
  for (Source& source : recording.graph.sources) source.left_out = true;
  for (std::optional<TensorRecord>& record : recording.tensors) {
    if (record) record = TensorRecord{record->digests};
  }

  BundleWriter writer(path);
  Transfer transfer(backend.device());
  TensorWriter tensor_writer(writer, transfer);
  const auto keep = [&](int64_t /*index*/, const LayerRun& layer) {
    for (const LayerRun::Result& result : layer.results()) {
      if (!wanted.contains(result.tensor)) continue;
      recording.tensors[result.tensor] = tensor_writer.keep(
          graph.tensor(result.tensor).name, *result.values, result.digests, Stored::kAll);
    }
  };
  walk_replay({bundle, graph, backend, transfer, tuning, progress}, layers.back(), keep);
  writer.finish(recording);
}

void supply_recomputed(Bundle& bundle, const std::filesystem::path& path) {
  const Bundle recomputed(path);
  for (TensorId id = 0; id < std::ssize(recomputed.recording().tensors); ++id) {
    if (ArrayPtr values = recomputed.values(id)) bundle.supply(id, std::move(values));
  }
}

}  // namespace firstdiff
