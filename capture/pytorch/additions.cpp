#include "capture/pytorch/additions.h"

#include "base/anonymous.h"
#include "capture/pytorch/requests.h"

namespace firstdiff::pytorch {

void add_unfinished_layer(Recording& recording, BegunLayer begun, const std::string& reason,
                          bool crashed) {
  Layer& layer = recording.graph.layers.emplace_back(std::move(begun.layer));
  layer.op = kOpaque;
  layer.outputs = {
      {recording.graph.add_tensor(layer.name + ":none", {DType::kUInt8, {0}}), Role::kUndefined}};
  if (!layer.framework) layer.framework.emplace();
  layer.framework->results = {-1};
  recording.tensors.resize(recording.graph.tensors.size());
  recording.layers.push_back(
      {crashed ? LayerStatus::kCrashed : LayerStatus::kSkipped,
       torch_launch(layer.call, {}),
       std::move(begun.input_digests),
       {crashed ? Verdict::kCrashed : Verdict::kIncomplete, anonymous(reason)}});
}

}  // namespace firstdiff::pytorch
