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
  double rounding = 0;  ///< A sure bound on the error of narrowing it for the product.
  Leeway leeway = Leeway::kNone;

  void allow_nonfinite(bool condition) {
    if (condition) leeway = math::max(leeway, Leeway::kNonfinite);
  }

  [[nodiscard]] Row row() const { return {value, slack, rounding, static_cast<double>(leeway)}; }

  static Weight from(const Context& context, int stage, int64_t row) {
    return {context.table(stage, row, 0), context.table(stage, row, 1),
            context.table(stage, row, 2), static_cast<Leeway>(context.table(stage, row, 3))};
  }
};

/// Errors with one cause add up in step, and others as a root of squares. This follows the causes
/// with the largest totals, and takes the rest for distinct.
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

  /// Noise, and errors that all lean one way: by one amount, or by one factor.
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
/// `format` for the product, so those that are equal, or nearly, have errors that are too.
template <class Walk>
Estimate weighted_sum(const Arithmetic& arithmetic, const FloatFormat& format, const Walk& walk) {
  WeightErrors errors;
  Leeway leeway = Leeway::kNone;
  bool first_walk = true;
  const Sum sum = sum_of(arithmetic, [&](const auto& visit) {
    walk([&](const Weight& weight, double x) {
      // A kernel may skip what is masked, or multiply it by zero.
      if (!is_finite(x)) leeway = math::max(leeway, Leeway::kNonfinite);
      // A disputed weight times zero is zero, unless it overflows.
      leeway = math::max(leeway, weight.value * x == 0 ? math::min(weight.leeway, Leeway::kDoubtful)
                                                       : weight.leeway);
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
    // Rounding wipes out the differences between nearly equal weights, and x may follow those.
    errors.allow_for(math::max(equal.squares(), alike.squares()) + math::square(2 * flattened));
  }
  Estimate estimate = sum.estimate(arithmetic);
  estimate.slack += errors.total();
  estimate.leeway = math::max(estimate.leeway, leeway);
  return estimate;
}

}  // namespace firstdiff
