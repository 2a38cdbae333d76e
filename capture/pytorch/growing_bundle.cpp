#include "capture/pytorch/growing_bundle.h"

#include "base/anonymous.h"
#include "capture/pytorch/requests.h"
#include "capture/pytorch/snapshot.h"
#include "kernels/referee/judging/referee.h"

namespace firstdiff::pytorch {

GrowingBundle::GrowingBundle(const std::filesystem::path& path, Keep keep)
    : spill(spill_for(path)),
      writer(path, DiskSpace::kReservedAhead),
      recording{
          .producer = "firstdiff " FIRSTDIFF_VERSION, .referee = kRefereeVersion, .keep = keep} {}

void GrowingBundle::end_as_incomplete(const std::string& cause) {
  recording.graph.outputs = flow.unread();
  truncate_recording(recording, writer.described());
  flow.forget_storages();
  const std::string name = flow.new_name("the rest");
  const TensorId none = recording.graph.add_tensor(name + ":none", {DType::kUInt8, {0}});
  recording.tensors.emplace_back();
  const Layer& layer =
      recording.graph.layers.emplace_back(Layer{.name = name,
                                                .op = kOpaque,
                                                .call = "unseen::the rest",
                                                .outputs = {{none, Role::kUndefined}},
                                                .framework = FrameworkCall{.results = {-1}}});
  recording.layers.push_back(
      {.launch = torch_launch(layer.call, {}),
       .finding = {.note = anonymous(cause) + ", so later operators are missing"}});
}

void GrowingBundle::take_from_recorder() {
  writer.interrupt();
  recorder_at_work.lock();
  storing_outputs.lock();
}

Recording GrowingBundle::finish() {
  Graph& graph = recording.graph;
  for (const TensorId id : flow.unread()) graph.outputs.push_back(id);
  std::erase_if(graph.outputs, [&](TensorId id) { return !recording.tensors[id]; });
  if (graph.layers.empty()) recording.notes.emplace_back("no operator ran, or none was chosen");
  writer.finish(recording);
  return std::move(recording);
}

}  // namespace firstdiff::pytorch
