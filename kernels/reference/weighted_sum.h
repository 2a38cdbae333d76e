// Sums whose weights are themselves results, with errors of their own, as in attention
// (docs/internals/attention.md). Also compiled as GPU code.
#pragma once

#include <array>

#include "kernels/reference/sum.h"

namespace firstdiff {

/// An intermediate result that multiplies an operand.
struct Weight {
  double value = 0;
  double slack = 0;     ///< The allowed error of computing it.
  double rounding = 0;  ///< The worst-case error of narrowing it for the product.
  Exemption exemption = Exemption::kNone;

  void allow_nonfinite(bool condition) {
    if (condition) exemption = math::max(exemption, Exemption::kNonfinite);
  }

  [[nodiscard]] Row row() const { return {value, slack, rounding, static_cast<double>(exemption)}; }

  static Weight from(const Context& context, int stage, int64_t row) {
    return {context.table(stage, row, 0), context.table(stage, row, 1),
            context.table(stage, row, 2), static_cast<Exemption>(context.table(stage, row, 3))};
  }
};

/// Errors with the same cause add up linearly, and others as a root of squares. This tracks the
/// causes with the largest totals, and treats the rest as independent.
class ErrorGroups {
 public:
  void add(double cause, double error) {
    int smallest = 0;
    for (int i = 0; i < kFollowed; ++i) {
      if (causes_[i] == cause) {
        totals_[i] += error;
        return;
      }
      if (magnitude(totals_[i]) < magnitude(totals_[smallest])) smallest = i;
    }
    squares_ += math::square(totals_[smallest]);
    causes_[smallest] = cause;
    totals_[smallest] = error;
  }

  [[nodiscard]] double squares() const {
    double squares = squares_;
    for (const double total : totals_) squares += total * total;
    return squares;
  }

 private:
  static constexpr int kFollowed = 16;
  std::array<double, kFollowed> causes_{};
  std::array<double, kFollowed> totals_{};
  double squares_ = 0;
};

/// What the errors of the weights do to a sum.
class WeightErrors {
 public:
  void add(const Weight& weight, double x) {
    const double noise = noise_of(weight) * x;
    squares_ += noise * noise;
    worst_ += (weight.slack + weight.rounding) * magnitude(x);
    shifted_ += weight.slack * x;
    scaled_ += __builtin_copysign(weight.slack / 2 + weight.rounding, weight.value) * x;
  }

  void allow_for(double squares) { squares_ = math::max(squares_, squares); }

  /// The noise plus the bias, in which all weights are off by one amount or by one factor.
  [[nodiscard]] double total() const {
    return math::min(worst_, math::sqrt(squares_) + magnitude(shifted_) / 2 + magnitude(scaled_));
  }

  /// A rounding's RMS is 0.42 of its bound, so 4 bounds leave as much room as a slack has.
  static double noise_of(const Weight& weight) { return weight.slack + 4 * weight.rounding; }

 private:
  double squares_ = 0;
  double worst_ = 0;
  double shifted_ = 0;
  double scaled_ = 0;
};

/// The sum of weight * x over what walk(visit) passes to visit(weight, x). Weights are rounded to
/// `format` for the product, so nearly equal weights have nearly equal errors.
template <class Walk>
Estimate weighted_sum(const Arithmetic& arithmetic, const FloatFormat& format, const Walk& walk) {
  WeightErrors errors;
  Exemption exemption = Exemption::kNone;
  bool first_walk = true;
  const Sum sum = sum_of(arithmetic, [&](const auto& visit) {
    walk([&](const Weight& weight, double x) {
      // A kernel may skip what is masked, or multiply it by zero.
      if (!is_finite(x)) exemption = math::max(exemption, Exemption::kNonfinite);
      // A disputed weight times zero is zero, unless it overflows.
      exemption = math::max(exemption, weight.value * x == 0
                                           ? math::min(weight.exemption, Exemption::kDoubtful)
                                           : weight.exemption);
      if (weight.value == 0 && (weight.slack == 0 || !is_finite(x))) return;
      if (first_walk) errors.add(weight, x);
      visit(weight.value * x);
    });
    first_walk = false;
  });
  if (arithmetic.thorough && is_finite(sum.squares)) {
    ErrorGroups equal;
    ErrorGroups alike;
    double flattened = 0;
    walk([&](const Weight& weight, double x) {
      if (weight.value == 0) return;
      const double rounded = round_to(format, weight.value);
      equal.add(weight.value, WeightErrors::noise_of(weight) * x);
      alike.add(rounded, WeightErrors::noise_of(weight) * x);
      if (weight.rounding > 0) flattened += (rounded - weight.value) * x;
    });
    // Rounding removes the differences between nearly equal weights, which may correlate with x.
    errors.allow_for(math::max(equal.squares(), alike.squares()) + math::square(2 * flattened));
  }
  Estimate estimate = sum.estimate(arithmetic);
  estimate.slack += errors.total();
  estimate.exemption = math::max(estimate.exemption, exemption);
  return estimate;
}

}  // namespace firstdiff
