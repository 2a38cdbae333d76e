// A block of a tensor's elements: a range along each axis.
#pragma once

#include "formats/core/tensor.h"
#include "kernels/core/view.h"

namespace firstdiff {

struct Box {
  Shape starts;
  Shape sizes;
};

/// Throws unless the box lies within the view.
View part_of(View view, const Box& box);

/// The row-major position in the view of the box's element at `position`.
int64_t position_in(const View& view, const Box& box, int64_t position);

}  // namespace firstdiff
