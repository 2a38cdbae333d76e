#include "capture/live/translation.h"

#include <algorithm>

#include "kernels/shapes/catalog.h"
#include "kernels/shapes/op.h"

namespace firstdiff::live {

std::vector<OutputView> translated_outputs(const End& end, const Snapshot& before,
                                           const Snapshot& after) {
  const Translation& translation = end.translation.value();
  const Layer layer{
      .name = translation.op, .op = translation.op, .attributes = translation.attributes};
  Call call{&layer};
  for (const auto& [view, constant, drawn] : translation.inputs) {
    call.inputs.push_back(!view      ? View{}
                          : constant ? contiguous_view(nullptr, view->type)
                                     : (drawn ? after : before).view(*view).view);
  }
  const std::vector<OutputType> expected = plan_of(call).outputs;
  if (expected.size() != translation.outputs.size())
    fail("{} gives {} outputs, not {}", layer.op, expected.size(), translation.outputs.size());

  std::vector<OutputView> outputs;
  std::vector<OutputView> others = end.outputs;
  for (size_t i = 0; i < expected.size(); ++i) {
    Tensor view = translation.outputs[i];
    if (view.type != expected[i].type)
      fail("{} gives {}, not {}", layer.op, type_text(expected[i].type), type_text(view.type));
    const auto result = std::ranges::find_if(others, [&](const OutputView& other) {
      return other.view.storage == view.storage && other.view.offset == view.offset;
    });
    if (result == others.end() || !after.holds(view))
      fail("output {} of {} is no result", i, layer.op);
    if (view.name.empty()) view.name = result->view.name;
    const bool padded = element_count(view.type.shape) < element_count(result->view.type.shape);
    outputs.push_back({view, expected[i].role, result->result, padded});
    others.erase(result);
  }
  for (const OutputView& other : others)
    outputs.push_back({other.view, Role::kUndefined, other.result});
  return outputs;
}

}  // namespace firstdiff::live
