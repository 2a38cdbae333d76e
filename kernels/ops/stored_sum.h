// Sums that a kernel keeps in its 16-bit output between their pieces. Also compiled as GPU code.
#pragma once

#include "kernels/reference/sum.h"

namespace firstdiff {

/// A transposed convolution may run one product for each tap, and a weight gradient one for each
/// image, and add them up in the output. That shows only in elements with several pieces of some
/// size, so the errors need not be general. The value under test is accepted if it is just what
/// this gives: with piece(0) to piece(count - 1) in either order, each rounded first or not.
template <class Piece>
void allow_for_stored_pieces(const Context& context, int64_t position, int64_t count,
                             const Piece& piece, double bias, Estimate& estimate) {
  const Arithmetic& arithmetic = context.arithmetic;
  // The looser hypotheses have bounds of their own.
  const bool tight = arithmetic.operand_roundoff == 0 && arithmetic.compute.digits == 24;
  if (!arithmetic.thorough || !tight || size_of(context.result().dtype) != 2) return;
  const double value = context.under_test(position).value;
  if (!is_finite(value)) return;
  const auto stored = [&](double x) { return round_to(arithmetic.result, x); };
  for (int way = 0; way < 4; ++way) {
    const bool reversed = way >= 2;
    const bool rounded_first = way % 2 == 0;
    double low = 0;
    double high = 0;
    for (int64_t i = 0; i < count; ++i) {
      const Sum sum = piece(reversed ? count - 1 - i : i);
      const double least = sum.total - sum.slack(arithmetic);
      const double most = sum.total + sum.slack(arithmetic);
      low = stored(low + (rounded_first ? stored(least) : least));
      high = stored(high + (rounded_first ? stored(most) : most));
    }
    if (value >= stored(low + bias) && value <= stored(high + bias)) {
      estimate.allow_rounding(magnitude(value - estimate.value));
      return;
    }
  }
}

}  // namespace firstdiff
