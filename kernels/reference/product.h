// Ops that can be written as batched matrix products. Also compiled as GPU code.
//
// Such an op describes its two factors by the members below, and both devices then run it in tiles
// instead of element by element:
//
//   ProductSize size;
//   kLeft, kRight                      the inputs that hold the factors
//   row(context, batch, m)             the left factor's offset at depth 0
//   column(context, batch, n)          a Cursor for the right factor
//   step(context, k)                   a Step: what depth k adds to both
//   locate(cursor, step)               the right factor's offset, or -1 for padding
//   position(batch, m, n)              the row-major position in the output
//   finish(context, position, sum)     the output element, from the sum of products
#pragma once

#include "kernels/reference/sum.h"
#include "kernels/reference/window.h"

namespace firstdiff {

struct ProductSize {
  int64_t batches = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;

  /// The tiles of a smaller product would be mostly empty.
  [[nodiscard]] constexpr bool worth_tiling() const {
    return rows * columns >= 256 && rows >= 4 && columns >= 4 && depth >= 4;
  }
};

struct Cursor {
  int64_t offset;
  WindowDims origin;
};

struct Step {
  int64_t left;
  int64_t right;
  WindowDims tap;
};

/// The offset of `at`, or -1 if it lies outside `size`. It avoids branches, which slow a GPU.
inline int64_t offset_within(const WindowDims& size, const WindowDims& at,
                             const WindowDims& strides, int64_t start) {
  bool inside = true;
#pragma GCC unroll 3
  for (int axis = 0; axis < kWindowAxes; ++axis) {
    inside &= static_cast<uint64_t>(at[axis]) < static_cast<uint64_t>(size[axis]);
    start += at[axis] * strides[axis];
  }
  return inside ? start : -1;
}

template <class Reference>
concept Product = requires {
  Reference::kLeft;
};

inline double factor(const Context& context, const Operand& operand, int64_t offset) {
  return offset < 0 ? 0 : context.arithmetic.narrowing.of(operand.real(offset));
}

/// Adds a bias to a scaled sum. A library may round the sum to the output's dtype first.
inline Estimate with_bias(const Context& context, Estimate estimate, double bias) {
  const Arithmetic& arithmetic = context.arithmetic;
  if (bias == 0) return estimate;
  if (magnitude(estimate.value) > arithmetic.result.largest())
    estimate.exemption = Exemption::kNonfinite;
  estimate.allow_rounding(arithmetic.result.spacing(magnitude(estimate.value) + estimate.slack) /
                          2);
  estimate.slack += arithmetic.slack(magnitude(bias));
  estimate.value += bias;
  return estimate;
}

/// A library may also start its running sum at the bias, which then counts as a term.
inline Sum starting_at(Sum sum, double bias) {
  sum.squares += bias * bias;
  return sum;
}

}  // namespace firstdiff
