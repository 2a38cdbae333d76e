// The elements of a tensor that differ only in one coordinate. Also compiled as GPU code.
#pragma once

#include "kernels/reference/context.h"

namespace firstdiff::ops {

/// Lines are numbered in the row-major order of the other coordinates.
struct Line {
  const Operand* tensor;
  int64_t first = 0;  ///< The offset of its first element.
  int64_t stride;
  int64_t length;

  Line(const Operand& of, int axis, int64_t number)
      : tensor(&of), stride(of.strides[axis]), length(of.shape[axis]) {
    const int64_t inner = of.span(axis + 1, of.rank);
    first = of.at(number / inner * length * inner + number % inner);
  }

  [[nodiscard]] Estimate operator[](int64_t i) const {
    return copy_of(*tensor, first + i * stride);
  }
};

struct LinePlace {
  int64_t line;
  int64_t index;
};

inline LinePlace line_place(const Operand& of, int axis, int64_t position) {
  const int64_t inner = of.span(axis + 1, of.rank);
  const int64_t length = of.shape[axis];
  return {position / inner / length * inner + position % inner, position / inner % length};
}

inline int64_t line_count(const Operand& of, int axis) {
  return of.size == 0 ? 0 : of.size / of.shape[axis];
}

}  // namespace firstdiff::ops
