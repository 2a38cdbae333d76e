// How two tensors differ, without a referee. Also compiled as GPU code.
#pragma once

#include "kernels/reference/element_verdict.h"

namespace firstdiff {

struct Difference {
  uint64_t differing = 0;    ///< Elements whose bits (across dtypes: values) differ.
  uint64_t nonfinite_a = 0;  ///< Elements that are NaN or infinite in a and finite in b.
  uint64_t nonfinite_b = 0;
  uint64_t first = 0;             ///< The rank_of() the first differing element; 0 if none.
  uint64_t first_nonfinite = 0;   ///< The rank of the first that is finite on one side only.
  uint64_t largest = 0;           ///< The rank of the largest finite difference.
  double squared_difference = 0;  ///< These sums are over the pairs of finite elements.
  double squared_a = 0;
  double squared_b = 0;

  void add(const Operand& a, const Operand& b, int64_t position) {
    const uint64_t bits_a = a.bits(a.at(position));
    const uint64_t bits_b = b.bits(b.at(position));
    const double x = decode(a.dtype, bits_a);
    const double y = decode(b.dtype, bits_b);
    const bool finite = is_finite(x) && is_finite(y);
    if (finite) {
      squared_a += x * x;
      squared_b += y * y;
    }
    if (a.dtype == b.dtype ? bits_a == bits_b : x == y || (is_nan(x) && is_nan(y))) return;
    ++differing;
    first = math::max(first, rank_of(0, position));
    if (finite) {
      squared_difference += math::square(x - y);
      largest = math::max(largest, rank_of(magnitude(x - y), position));
    } else if (is_finite(x) || is_finite(y)) {
      ++(is_finite(y) ? nonfinite_a : nonfinite_b);
      first_nonfinite = math::max(first_nonfinite, rank_of(0, position));
    }
  }

  /// Adds the result for a piece that starts at position `start`.
  void merge(const Difference& piece, int64_t start = 0) {
    const auto shifted = [&](uint64_t rank) {
      return rank == 0 ? 0 : rank - static_cast<uint64_t>(start);
    };
    differing += piece.differing;
    nonfinite_a += piece.nonfinite_a;
    nonfinite_b += piece.nonfinite_b;
    first = math::max(first, shifted(piece.first));
    first_nonfinite = math::max(first_nonfinite, shifted(piece.first_nonfinite));
    largest = math::max(largest, shifted(piece.largest));
    squared_difference += piece.squared_difference;
    squared_a += piece.squared_a;
    squared_b += piece.squared_b;
  }
};

/// The bits of from's element at a row-major position, in `dtype`.
inline uint64_t converted_bits(const Operand& from, int64_t position, DType dtype) {
  const int64_t offset = from.at(position);
  if (from.dtype == dtype) return from.bits(offset);
  if (is_float(from.dtype)) return encode(dtype, from.real(offset));
  return encode(dtype, copy_of(from, offset));
}

}  // namespace firstdiff
