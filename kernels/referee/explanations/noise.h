// Tests of whether an output's errors look like rounding noise. A loose bound admits many faults
// too, so it explains nothing unless they do. docs/internals/referee.md has the thresholds.
#pragma once

#include "kernels/referee/explanations/explanation.h"

namespace firstdiff {

/// Fewer errors than this show no pattern.
constexpr int64_t kFewestErrors = 8;

/// The factor by which `errors` follow `pattern`, or 0 unless that accounts for most of them.
double common_slope(const std::vector<double>& errors, const std::vector<double>& pattern);

/// Objects if the errors follow the bias (it was left out) or the right values (the output is
/// scaled or zeroed) more than the arithmetic explains. `stall` is a further slope that is allowed.
Objection test_for_pattern(Evidence& evidence, const Arithmetic& arithmetic, double stall = 0);

/// test_for_pattern() in the form of Explanation::test_sample.
Objection test_noise(Evidence& evidence, const Prediction& prediction);

/// The distribution of the errors within a scan's bounds, in bins of its histogram. Only errors
/// beyond the output's own rounding count; `off` is their number.
struct ErrorSpread {
  explicit ErrorSpread(const ErrorStatistics& statistics);

  [[nodiscard]] bool few_are_off() const { return off < all / 32; }
  [[nodiscard]] int tail() const { return top - upper_quartile; }

  /// Normal errors reach 6 times their upper quartile. This leaves room for 45 times.
  static constexpr int kLongestTail = 22;
  /// The errors of Winograd and FFT vary across a tile, and uneven data spreads them further. Such
  /// a long tail always has more than two elements.
  static constexpr int kLongestUnevenTail = 30;

  uint64_t all = 0;
  uint64_t off = 0;
  int lower_quartile = 0;
  int upper_quartile = 0;
  int top = 0;
};

/// Objects if so few elements are off that they show no distribution, or if their upper quartile is
/// less than `headroom` octaves below the bound.
Objection test_distribution(const ErrorSpread& spread, int headroom);

/// Objects unless the scan leaves less than half as many elements unexplained as `before`.
Objection test_progress(const Scan& scan, const Scan& before);

/// Objects unless the whole output has errors of about one size. Another algorithm changes every
/// element; a few bad ones among accurate ones are a fault.
Objection test_errors_widespread(Evidence& evidence, const Scan& scan);

constexpr const char* kFewStandOut = "a few errors stand out from the others";

}  // namespace firstdiff
