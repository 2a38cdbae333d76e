// Long sums and their allowed error (docs/internals/referee.md, "Sums"). Also compiled as GPU code.
#pragma once

#include <array>

#include "kernels/reference/context.h"

namespace firstdiff {

struct Sum {
  double total = 0;
  double squares = 0;  ///< The sum of the squared terms.
  int64_t terms = 0;
  double peak = 0;   ///< The largest partial sum, if it was looked for.
  double drift = 0;  ///< The total of biased roundings, if it was looked for.

  void add(double term) {
    total += term;
    squares += term * term;
    ++terms;
  }

  /// The size of a typical partial sum: a random walk plus the trend.
  [[nodiscard]] double scale() const {
    return math::max(math::sqrt(squares) + magnitude(total), peak);
  }

  [[nodiscard]] double slack(const Arithmetic& arithmetic) const {
    // A sum of zeros is exact. In float64, squares of 0 may also come from tiny terms.
    if (squares == 0 && !arithmetic.compute.is_float64()) return 0;
    const auto count = static_cast<double>(terms);
    // Two rounded factors put each term off by up to 4 roundoffs, if they are truncated.
    const double operands = 4 * math::sqrt(squares) + 2 * magnitude(total);
    return arithmetic.slack(math::sqrt(count) * scale(), operands) + drift +
           count * arithmetic.underflow();
  }

  /// Whether some order of summation could overflow.
  [[nodiscard]] bool may_overflow(const Arithmetic& arithmetic) const {
    const double bound = math::sqrt(squares * static_cast<double>(terms));
    return is_finite(total) && bound > arithmetic.compute.largest();
  }

  /// total * factor, allowing for that product too.
  [[nodiscard]] Estimate estimate(const Arithmetic& arithmetic, double factor = 1) const {
    return {total * factor, slack(arithmetic) * magnitude(factor), 0,
            may_overflow(arithmetic) ? Exemption::kNonfinite : Exemption::kNone};
  }

  [[nodiscard]] Estimate mean(const Arithmetic& arithmetic, int64_t count) const {
    return estimate(arithmetic, 1 / static_cast<double>(count));
  }
};

/// The largest partial sum when the terms are added in order, or dealt out to vector lanes.
template <class Walk>
double peak_of(const Walk& walk) {
  constexpr int kLanes = 16;
  std::array<double, kLanes> lanes{};
  double partial = 0;
  double peak = 0;
  int64_t count = 0;
  walk([&](double term) {
    partial += term;
    peak = math::max(peak, magnitude(partial));
    lanes[count++ % kLanes] += term;
  });
  double squares = 0;
  for (const double lane : lanes) squares += lane * lane;
  return math::max(peak, math::sqrt(squares / kLanes));
}

/// The whole drift, given `of_terms`, the total of the biased roundings of single terms.
inline double drift_with(const Arithmetic& arithmetic, const Sum& sum, double of_terms) {
  double drift = of_terms;
  // Tensor cores also truncate the running sum, once for each group of 8 terms.
  if (arithmetic.truncating)
    drift += static_cast<double>(sum.terms) / 8 * arithmetic.compute.roundoff() * sum.scale();
  // The referee's own float64 sum drifts as well.
  if (arithmetic.compute.is_float64()) return 2 * drift;
  // The drift is capped in float32: a sum that stalls there is a fault of the algorithm.
  return arithmetic.compute.is_narrow() ? drift : math::min(drift, sum.scale() / 16);
}

/// A running sum is a multiple of its spacing, so adding a term rounds that term to a multiple,
/// whatever the sum's value. These errors cancel for varied terms but add up for repeated or tiny
/// ones. Their total is computed for each spacing that the last stretch of the sum passes through.
template <class Walk>
double drift_of(const Arithmetic& arithmetic, const Sum& sum, const Walk& walk) {
  constexpr int kSpacings = 4;
  const double top = arithmetic.compute.spacing(math::max(sum.peak, magnitude(sum.total)));
  std::array<double, kSpacings> rounded{};
  double truncated = 0;
  walk([&](double term) {
    double step = top;
    for (double& total : rounded) {
      total += math::nearest(term / step) * step - term;
      step /= 2;
    }
    truncated += math::trunc(term / top * 2) * top / 2 - term;
  });
  double drift = arithmetic.truncating ? magnitude(truncated) : 0;
  for (const double total : rounded) drift = math::max(drift, magnitude(total));
  return drift_with(arithmetic, sum, drift);
}

/// Whether sum_of() does no more than Sum::add().
inline bool is_plain_sum(const Arithmetic& arithmetic) {
  return !arithmetic.thorough && arithmetic.trace == SumTrace{};
}

/// Adds up the terms that walk(visit) passes to visit(term). `walk` may be called several times.
template <class Walk>
Sum sum_of(const Arithmetic& arithmetic, const Walk& walk) {
  Sum sum;
  double earlier_runs = 0;
  const SumTrace& trace = arithmetic.trace;
  walk([&](double term) {
    if (trace.terms != nullptr) trace.terms[sum.terms] = term;
    sum.add(term);
    if (trace.rounds_every == 0 || sum.terms % trace.rounds_every != 0) return;
    sum.total = earlier_runs + round_to(arithmetic.compute, sum.total - earlier_runs);
    if (trace.run_length > 0 && sum.terms % trace.run_length == 0) earlier_runs = sum.total;
  });
  if (arithmetic.thorough && is_finite(sum.squares)) {
    sum.peak = peak_of(walk);
    sum.drift = drift_of(arithmetic, sum, walk);
  }
  return sum;
}

}  // namespace firstdiff
