// What the ops that gather and scatter share. Also compiled as GPU code.
#pragma once

#include "kernels/shapes/op.h"

namespace firstdiff::ops {

/// The index at `offset`, counted from the front of an axis of `size`; -1 if it lies outside.
inline int64_t index_within(const Operand& indices, int64_t offset, int64_t size) {
  const int64_t index = indices.integer(offset);
  if (index < -size || index >= size) return -1;
  return index < 0 ? index + size : index;
}

/// The last axis of `indices` holds coordinates along x's axes from `first` on. Gives the row-major
/// position of one such tuple within those axes, or -1 if it lies outside.
inline int64_t tuple_target(const Operand& x, int first, const Operand& indices, int64_t tuple) {
  const int64_t length = indices.shape[indices.rank - 1];
  int64_t target = 0;
  for (int64_t i = 0; i < length; ++i) {
    const int64_t size = x.shape[first + i];
    const int64_t index = index_within(indices, indices.at(tuple * length + i), size);
    if (index < 0) return -1;
    target = target * size + index;
  }
  return target;
}

#ifndef __CUDA_ARCH__
// In these, x is operand 0 and the indices are operand 1.

inline void require_integer_indices(const Signature& signature) {
  if (is_float(signature.input(1).dtype)) signature.reject("the indices must be integers");
}

/// Reads `axis`, where each index replaces that coordinate of its own position.
inline int32_t element_index_axis(Signature& signature) {
  require_integer_indices(signature);
  const int32_t axis = signature.axis(signature.integer("axis", 0), signature.rank(0));
  bool fits = signature.rank(1) == signature.rank(0);
  for (int i = 0; fits && i < signature.rank(0); ++i) {
    fits = i == axis || signature.input(1).shape[i] <= signature.input(0).shape[i];
  }
  if (!fits) {
    signature.reject("the indices need x's rank, and may be longer only along axis {}", axis);
  }
  return axis;
}

/// The shape of all the slices that the tuples address, after `batch` shared axes.
inline Shape tuple_slices_shape(const Signature& signature, const Shape& x, int64_t batch) {
  require_integer_indices(signature);
  Shape shape = signature.shape(1);
  if (batch < 0 || batch >= std::ssize(shape) || shape.back() > std::ssize(x) - batch) {
    signature.reject("the indices' last axis must hold coordinates of x, after {} batch axes",
                     batch);
  }
  if (!std::equal(x.begin(), x.begin() + batch, shape.begin())) {
    signature.reject("x and the indices must agree in their first {} axes", batch);
  }
  const int64_t addressed = batch + shape.back();
  shape.pop_back();
  shape.insert(shape.end(), x.begin() + addressed, x.end());
  return shape;
}
#endif

}  // namespace firstdiff::ops
