#include "tools/reduce/operands.h"

#include <algorithm>

#include "kernels/shapes/catalog.h"

namespace firstdiff {
namespace {

/// Stride and size of each axis that moves through memory.
std::vector<std::pair<int64_t, int64_t>> moving_axes(const Tensor& view) {
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (size_t axis = 0; axis < view.strides.size(); ++axis) {
    if (view.type.shape[axis] > 1) axes.emplace_back(view.strides[axis], view.type.shape[axis]);
  }
  std::ranges::sort(axes);
  return axes;
}

bool start_together(const Tensor& a, const Tensor& b) {
  return a.storage == b.storage &&
         a.offset * size_of(a.type.dtype) == b.offset * size_of(b.type.dtype);
}

}  // namespace

std::vector<TensorId> own_inputs(const Layer& layer) {
  std::vector<TensorId> ids = layer.inputs;
  if (layer.framework && layer.op != kOpaque) ids.resize(layer.framework->own_inputs);
  return ids;
}

std::vector<TensorId> own_outputs(const Layer& layer) {
  std::vector<TensorId> ids;
  for (const auto& [id, role] : layer.outputs) {
    if (role != Role::kUndefined || is_known_op(layer.op)) ids.push_back(id);
  }
  if (layer.framework && layer.op != kOpaque) ids.resize(layer.framework->own_outputs);
  return ids;
}

int64_t twin_axis(const Tensor& view, size_t axis, const Tensor& twin) {
  const auto alike = [&](const Tensor& other, size_t at) {
    return other.strides[at] == view.strides[axis] && other.type.shape[at] == view.type.shape[axis];
  };
  // Broadcast axes can have the same stride and size. They are then matched in their order.
  int64_t earlier = 0;
  for (size_t at = 0; at < axis; ++at) earlier += alike(view, at) ? 1 : 0;
  for (size_t at = 0; at < twin.strides.size(); ++at) {
    if (alike(twin, at) && earlier-- == 0) return static_cast<int64_t>(at);
  }
  return -1;
}

std::optional<std::map<TensorId, TensorId>> leading_operands(const Graph& graph) {
  const Layer& layer = graph.layers.at(0);
  if (layer.framework && layer.framework->arguments.str().find("\"blank\"") != std::string::npos)
    return std::nullopt;
  std::vector<TensorId> leaders = own_inputs(layer);
  std::erase(leaders, kNoTensor);
  std::map<TensorId, TensorId> leader_of;
  for (const TensorId id : leaders) leader_of[id] = id;
  std::vector<TensorId> others = layer.inputs;
  for (const Output& output : layer.outputs) others.push_back(output.tensor);
  for (const TensorId id : others) {
    if (id == kNoTensor || !leader_of.try_emplace(id, id).second) continue;
    const Tensor& view = graph.tensor(id);
    const auto leader = std::ranges::find_if(
        leaders, [&](TensorId candidate) { return start_together(graph.tensor(candidate), view); });
    if (leader == leaders.end()) continue;
    const Tensor& led_by = graph.tensor(*leader);
    if (led_by.type.dtype != view.type.dtype || moving_axes(led_by) != moving_axes(view))
      return std::nullopt;
    leader_of[id] = *leader;
  }
  return leader_of;
}

int64_t integer_attribute(const Layer& layer, const std::string& name, int64_t fallback,
                          size_t index) {
  const auto found = layer.attributes.find(name);
  if (found == layer.attributes.end()) return fallback;
  if (const auto* number = std::get_if<int64_t>(&found->second)) return *number;
  const auto* list = std::get_if<std::vector<int64_t>>(&found->second);
  return list == nullptr || list->empty() ? fallback : (*list)[index < list->size() ? index : 0];
}

}  // namespace firstdiff
