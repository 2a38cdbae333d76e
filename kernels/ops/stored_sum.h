// Sums that a kernel keeps in its 16-bit output between their pieces. Also compiled as GPU code.
#pragma once

#include "kernels/reference/sum.h"

namespace firstdiff {

/// A transposed convolution may run one product for each tap, and a weight gradient one for each
/// image, and add them up in the output. That shows only in elements with several pieces of some
/// size, so the errors need not be general. The value under test is accepted if it is just what
/// this gives: with piece(0) to piece(count - 1) in either order, each rounded first or not;
/// or with each rounded, and their sum only at the end.
template <class Piece>
void allow_for_stored_pieces(const Context& context, int64_t position, int64_t count,
                             const Piece& piece, double bias, Estimate& estimate) {
  const Arithmetic& arithmetic = context.arithmetic;
  if (!arithmetic.stored_pieces) return;
  const double value = context.under_test(position).value;
  if (!is_finite(value)) return;
  const auto stored = [&](double x) { return round_to(arithmetic.result, x); };
  for (int way = 0; way < 5; ++way) {
    const bool reversed = way >= 2;
    const bool rounded_first = way % 2 == 0;
    const auto running = [&](double x) { return way < 4 ? stored(x) : x; };
    double low = 0;
    double high = 0;
    for (int64_t i = 0; i < count; ++i) {
      const Sum sum = piece(reversed ? count - 1 - i : i);
      const double least = sum.total - sum.slack(arithmetic);
      const double most = sum.total + sum.slack(arithmetic);
      low = running(low + (rounded_first ? stored(least) : least));
      high = running(high + (rounded_first ? stored(most) : most));
    }
    // Where they are added in float32, the order matters a little.
    const double noise = way < 4 ? 0 : arithmetic.slack(magnitude(estimate.value)) + estimate.slack - estimate.rounding;
    if (value >= stored(stored(low - noise) + bias) && value <= stored(stored(high + noise) + bias)) {
      estimate.allow_rounding(magnitude(value - estimate.value));
      return;
    }
  }
}

}  // namespace firstdiff
