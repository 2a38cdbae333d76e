// Each set's mean and variance, and their allowed errors (docs/internals/norms.md). Also compiled
// as GPU code.
#pragma once

#include "kernels/ops/norm_sets.h"

namespace firstdiff::ops {

struct Interval {
  double low = 0;
  double high = 0;
};

/// The first stages of an op whose input 0 is normalised.
struct Moments {
  enum Stage { kValues, kMean, kDeviations, kVariance, kStages };
  /// kMean and kVariance have a row for each set. Only the second has kSquares, the sum of x^2.
  enum Column { kValue, kSlack, kSlackAsUsed, kSquares };

  Sets sets;
  bool centred = true;  ///< If not, the mean counts as 0.
  double epsilon = 0;
  DType dtype = DType::kFloat32;  ///< The dtype in which the statistics are kept.
  int32_t addends = 0;  ///< If not 0, the inputs from this one on are added to input 0 first.

  [[nodiscard]] double input(const Context& context, int64_t position) const {
    const Operand& x = context.input(0);
    double total = x.real(x.at(position));
    for (int i = addends; i > 0 && i < context.inputs; ++i) {
      if (context.has(i)) total += context.input(i).real(context.input(i).broadcast(x, position));
    }
    return total;
  }

  [[nodiscard]] int64_t table_rows(const Context& context, int stage) const {
    if (stage == kMean || stage == kVariance) return sets.count;
    return stage == kDeviations || centred ? sets.segment_rows(context) : 0;
  }

  [[nodiscard]] Row table_row(const Context& context, int stage, int64_t row) const {
    if (stage == kMean) return centred ? mean(context, row) : Row{};
    if (stage == kVariance) return variance(context, row);
    const double centre = stage == kValues ? 0 : context.table(kMean, row % sets.count, kValue);
    return sets.segment(row, Term{*this, context, stage == kDeviations, centre});
  }

  /// A statistic as it is stored. The slacks already allow for rounding to float32.
  [[nodiscard]] double as_kept(double value) const {
    return is_narrow_float(dtype) ? round_to(format_of(dtype), value) : value;
  }

  [[nodiscard]] double rstd(const Context& context, int64_t set) const {
    return 1 / math::sqrt(context.table(kVariance, set, kValue) + epsilon);
  }

  /// Squares that overflow make the variance infinite, and so rstd 0, or NaN.
  [[nodiscard]] static Exemption exemption(const Context& context, int64_t set) {
    return overflow_exemption(context.arithmetic, context.table(kVariance, set, kSquares));
  }

  /// The range of a correct rstd. It has no upper end if the root's argument may be 0.
  [[nodiscard]] Interval rstd_range(const Context& context, int64_t set) const {
    const Arithmetic& arithmetic = context.arithmetic;
    const double variance = context.table(kVariance, set, kValue);
    const double slack = context.table(kVariance, set, kSlack);
    const double epsilon_error = magnitude(as_kept(epsilon) - epsilon);
    // Only E[x^2] - mean^2 can be negative. It is at fault if that cancels nearly all of epsilon.
    const double floor = arithmetic.shortcut == Shortcut::kOnePassVariance ? -epsilon * 15 / 16 : 0;
    const double least = math::max(variance - slack, floor) + epsilon - epsilon_error;
    const double most = variance + slack + epsilon + epsilon_error;
    const double root = arithmetic.slack(1);
    return {exemption(context, set) == Exemption::kNone ? (1 - root) / math::sqrt(most) : 0,
            (1 + root) / math::sqrt(math::max(least, 0.0))};
  }

 private:
  struct Term {
    const Moments& moments;
    const Context& context;
    bool squared;
    double centre;

    double operator()(int64_t /*set*/, int64_t position) const {
      const double deviation = moments.input(context, position) - centre;
      return squared ? deviation * deviation : deviation;
    }
  };

  [[nodiscard]] Row mean(const Context& context, int64_t set) const {
    const Sum sum = sets.sum(context, kValues, set, Term{*this, context, false, 0});
    const auto length = static_cast<double>(sets.length());
    const double value = sum.total / length;  // A quotient is exact for equal elements.
    const double slack = sum.slack(context.arithmetic) / length;
    const double kept = math::max(as_kept(value + slack) - value, value - as_kept(value - slack));
    return {value, slack, math::max(slack, kept)};
  }

  /// The extra slack of E[x^2] - mean^2. It matters where the terms are alike, so that the partial
  /// sums average 0.58 of the total. Each has an RMS error of at most 0.58 roundoffs, which gives a
  /// third of a sum's usual noise. The noises of the two sums are independent.
  [[nodiscard]] double one_pass_slack(const Context& context, int64_t set, double mean) const {
    const Arithmetic& arithmetic = context.arithmetic;
    const Sum squares = sets.sum(context, kDeviations, set, Term{*this, context, true, 0});
    const Sum values = sets.sum(context, kValues, set, Term{*this, context, false, 0});
    const double weight = 2 * magnitude(mean);
    const auto noise = [&](const Sum& sum) { return (sum.slack(arithmetic) - sum.drift) / 3; };
    const double sums =
        math::sqrt(math::square(noise(squares)) + math::square(weight * noise(values))) +
        squares.drift + weight * values.drift;
    return sums / static_cast<double>(sets.length()) + arithmetic.slack(mean * mean);
  }

  [[nodiscard]] Row variance(const Context& context, int64_t set) const {
    const Arithmetic& arithmetic = context.arithmetic;
    const double mean = context.table(kMean, set, kValue);
    const double mean_slack = context.table(kMean, set, kSlack);
    const Estimate variance = sets.sum(context, kDeviations, set, Term{*this, context, true, mean})
                                  .mean(arithmetic, sets.length());
    // Two passes measure from a mean that is off, which adds that error's square. Welford's running
    // mean is off by another amount for each element, which adds its product with the deviations.
    double slack = variance.slack + math::square(context.table(kMean, set, kSlackAsUsed)) +
                   math::sqrt(variance.value) * mean_slack;
    if (arithmetic.shortcut == Shortcut::kOnePassVariance && centred)
      slack += one_pass_slack(context, set, mean);
    const auto length = static_cast<double>(sets.length());
    if (is_narrow_float(dtype)) {  // The variance, or its sum, may be rounded to it too.
      const FloatFormat format = format_of(dtype);
      slack += format.roundoff() * variance.value + format.spacing(0) / 2 / length;
    }
    return {variance.value, slack, slack, (variance.value + mean * mean) * length};
  }
};

}  // namespace firstdiff::ops
