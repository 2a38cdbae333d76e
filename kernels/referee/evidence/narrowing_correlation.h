// How an output's errors correlate with the shifts that narrowing its operands would cause. If a
// share of each sum was narrowed, that share is the slope of the errors against the shifts.
#pragma once

#include <span>

#include "kernels/referee/evidence/recomputer.h"

namespace firstdiff {

/// Sums over a sample. docs/internals/referee.md has the thresholds.
struct NarrowingCorrelation {
  int64_t nearer_the_truth = 0;      ///< Over twice as near the true result, minus the others.
  int64_t nearer_the_emulation = 0;  ///< Over 4 times as near the emulation, minus the others.
  double unexplained = 0;            ///< The total distance from the emulation.
  double overlap = 0;
  double variance = 0;  ///< The variance of `overlap`, which is the sum of error * shift.
  double errors = 0;    ///< The sum of the squared errors.
  double shifts = 0;    ///< The sum of the squared shifts.

  /// These three compare the slope with 1/8, the smallest share that is looked for.
  [[nodiscard]] bool rules_out_a_share() const;
  [[nodiscard]] bool is_nearer_to_none() const;
  [[nodiscard]] bool shows_a_share() const;

  /// Whether the slope is clearly less than that of a whole sum, and could well be none.
  [[nodiscard]] bool is_unrelated() const;

  /// Whether the errors are too large to come from narrowing.
  [[nodiscard]] bool is_swamped() const;
};

NarrowingCorrelation correlation_of(std::span<const Recomputer::Result> sample);

/// The same without what elements have in common, which would look like correlation: equal sums
/// count once, and the mean error and the mean shift are subtracted.
NarrowingCorrelation independent_correlation_of(std::span<const Recomputer::Result> sample);

}  // namespace firstdiff
