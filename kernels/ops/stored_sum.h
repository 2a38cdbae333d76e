// Sums that a kernel keeps in its 16-bit output between their pieces. Also compiled as GPU code.
//
// A transposed convolution may add one tap after another there, or the share of each run of input
// pixels. A weight gradient may add one image after another. That shows only in elements with
// several sizeable pieces, so the errors need not be widespread.
#pragma once

#include "kernels/reference/sum.h"

namespace firstdiff {

/// The range of a running sum whose pieces are each known to within their slack.
class StoredSum {
 public:
  StoredSum(const FloatFormat& format, bool rounds_pieces, bool rounds_total)
      : format_(format), rounds_pieces_(rounds_pieces), rounds_total_(rounds_total) {}

  void add(const Arithmetic& arithmetic, const Sum& piece) {
    const double slack = piece.slack(arithmetic);
    low_ = step(low_, piece.total - slack);
    high_ = step(high_, piece.total + slack);
  }

  /// `noise` is that of adding the pieces in float32.
  [[nodiscard]] bool may_give(double value, double bias, double noise) const {
    const double margin = rounds_total_ ? 0 : noise;
    return value >= round_to(format_, round_to(format_, low_ - margin) + bias) &&
           value <= round_to(format_, round_to(format_, high_ + margin) + bias);
  }

 private:
  [[nodiscard]] double step(double total, double piece) const {
    total += rounds_pieces_ ? round_to(format_, piece) : piece;
    return rounds_total_ ? round_to(format_, total) : total;
  }

  FloatFormat format_;
  bool rounds_pieces_;
  bool rounds_total_;
  double low_ = 0;
  double high_ = 0;
};

/// Whether `value` is just what part(0) to part(count - 1) give in either order, if the pieces, the
/// running total or both are rounded. Neighbouring parts with the same owner(i) are one piece.
template <class Part, class Owner>
bool is_stored_sum(const Arithmetic& arithmetic, double value, int64_t count, const Part& part,
                   const Owner& owner, double bias, double noise) {
  for (const bool reversed : {false, true}) {
    const FloatFormat& format = arithmetic.result;
    std::array<StoredSum, 3> ways{StoredSum(format, true, true), StoredSum(format, false, true),
                                  StoredSum(format, true, false)};
    Sum piece;
    int64_t present = -1;
    const auto store = [&] {
      for (StoredSum& way : ways) way.add(arithmetic, piece);
      piece = {};
    };
    for (int64_t i = 0; i < count; ++i) {
      const int64_t at = reversed ? count - 1 - i : i;
      const int64_t next = owner(at);
      if (next < 0) continue;
      if (next != present) store();
      present = next;
      const Sum sum = part(at);
      piece = {piece.total + sum.total, piece.squares + sum.squares, piece.terms + sum.terms};
    }
    store();
    for (const StoredSum& way : ways) {
      if (way.may_give(value, bias, noise)) return true;
    }
  }
  return false;
}

/// The error of storing the running total after any of the parts, in either order.
template <class Part>
double stored_sum_bound(const FloatFormat& format, int64_t count, const Part& part, double total) {
  double partial = 0;
  double worst = 0;
  double squares = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double next = part(i).total;
    if (next == 0) continue;
    const double rest = total - partial;
    partial += next;
    const double error = format.spacing(math::max(magnitude(partial), magnitude(rest))) / 2;
    worst += error;
    squares += error * error;
  }
  return math::min(worst, 4 * math::sqrt(squares));  // A rounding's RMS is 0.58 of `error`.
}

/// Widens the estimate as Arithmetic::shortcut asks. place(i) numbers what part i comes from,
/// or is negative if it is empty; a kernel may take up to `longest_run` places at a time.
template <class Part, class Place>
void allow_for_stored_pieces(const Context& context, int64_t position, int64_t count,
                             const Part& part, const Place& place, int64_t longest_run, double bias,
                             Estimate& estimate) {
  const Arithmetic& arithmetic = context.arithmetic;
  if (!is_finite(estimate.value)) return;
  if (arithmetic.shortcut == Shortcut::kAnyPieces) {
    estimate.allow_rounding(
        stored_sum_bound(arithmetic.result, count, part, estimate.value - bias));
  }
  if (arithmetic.shortcut != Shortcut::kKnownPieces) return;
  const double value = context.under_test(position).value;
  const double noise = estimate.slack - estimate.rounding;
  for (int64_t run = 1; run <= longest_run && is_finite(value);
       run = math::max<int64_t>(2 * run, 32)) {
    const auto owner = [&](int64_t i) { return place(i) < 0 ? -1 : place(i) / run; };
    if (is_stored_sum(arithmetic, value, count, part, owner, bias, noise)) {
      estimate.allow_rounding(magnitude(value - estimate.value));
      return;
    }
  }
}

}  // namespace firstdiff
