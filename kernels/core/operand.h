// A view as a kernel reads it. Also compiled as GPU code.
#pragma once

#include "kernels/core/view.h"

namespace firstdiff {

/// A view with its size and density worked out in advance.
struct Operand : View {
  int64_t size = 0;
  bool dense = false;  ///< Offsets equal row-major positions.
  /// The part that a kernel is to fill or judge: positions of an output, or the rows that a table
  /// holds at present.
  int64_t begin = 0;
  int64_t end = 0;

  [[nodiscard]] int64_t at(int64_t position) const {
    return dense ? position : offset_of(position);
  }

  [[nodiscard]] int64_t at(const Dims& index) const {
    int64_t offset = 0;
    for (int axis = 0; axis < rank; ++axis) offset += index[axis] * strides[axis];
    return offset;
  }

  [[nodiscard]] Dims index_of(int64_t position) const {
    Dims index{};
    for (int axis = rank - 1; axis >= 0; --axis) {
      index[axis] = position % shape[axis];
      position /= shape[axis];
    }
    return index;
  }

  /// The offset of the element that broadcasts to a position of `whole`.
  [[nodiscard]] int64_t broadcast(const Operand& whole, int64_t position) const {
    if (size == whole.size) return at(position);
    int64_t offset = 0;
    for (int axis = rank - 1; axis >= 0 && size > 1; --axis) {
      const int64_t length = whole.shape[axis + whole.rank - rank];
      if (shape[axis] > 1) offset += position % length * strides[axis];
      position /= length;
    }
    return offset;
  }

  /// The product of the dimensions [first, stop).
  [[nodiscard]] int64_t span(int first, int stop) const {
    int64_t product = 1;
    for (int axis = first; axis < stop; ++axis) product *= shape[axis];
    return product;
  }
};

}  // namespace firstdiff
