#include "kernels/core/box.h"

#include "base/error.h"
#include "kernels/core/views.h"

namespace firstdiff {

View part_of(View view, const Box& box) {
  bool inside = std::ssize(box.starts) == view.rank && std::ssize(box.sizes) == view.rank;
  for (int axis = 0; inside && axis < view.rank; ++axis) {
    inside = box.starts[axis] >= 0 && box.sizes[axis] >= 0 &&
             box.sizes[axis] <= view.shape[axis] - box.starts[axis];
  }
  if (!inside) {
    fail("{} has no part of {} at {}", type_text(type_of(view)), shape_text(box.sizes),
         index_text(box.starts));
  }
  int64_t offset = 0;
  for (int axis = 0; axis < view.rank; ++axis) {
    offset += box.starts[axis] * view.strides[axis];
    view.shape[axis] = box.sizes[axis];
  }
  if (view.count() > 0)
    view.data = static_cast<std::byte*>(view.data) + offset * size_of(view.dtype);
  return view;
}

int64_t position_in(const View& view, const Box& box, int64_t position) {
  const Shape index = coordinate(position, box.sizes);
  int64_t whole = 0;
  for (int axis = 0; axis < view.rank; ++axis)
    whole = whole * view.shape[axis] + box.starts[axis] + index[axis];
  return whole;
}

}  // namespace firstdiff
