#include "capture/live/result_list.h"

#include "base/anonymous.h"

namespace firstdiff::live {
namespace {

/// After this many views of one output, the whole of it stands for the rest. Otherwise a loop over
/// its elements would use up the room that the bundle has for layers.
constexpr int64_t kMostViewsOfOutput = 1024;

}  // namespace

void ResultList::add(const TakenTensor& taken) {
  const TensorId output = flow_.latest_output(taken.view.storage);
  if (output == kNoTensor || !flow_.covers(taken.view)) return;
  TensorId id = flow_.find(taken.view);
  if (id == kNoTensor) id = ++views_[output] > kMostViewsOfOutput ? output : flow_.read(taken.view);
  if (listed_.emplace(id, taken.kind).second && !taken.is_copy)
    results_.push_back({id, taken.kind, anonymous_name(taken.name), taken.step});
}

}  // namespace firstdiff::live
