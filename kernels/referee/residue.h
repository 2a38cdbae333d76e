// Tests of whether an output's errors look like rounding noise. A loose bound admits many faults
// too, so it explains nothing unless they do.
#pragma once

#include <string>
#include <vector>

#include "kernels/referee/hypotheses.h"
#include "kernels/referee/probe.h"

namespace firstdiff {

/// A sample from all over one output, recomputed on the CPU.
class Residue {
 public:
  /// `bias` is the layer's value for each channel, or empty.
  Residue(Probe& probe, const View& result, int output, std::vector<double> bias);

  /// Whether the errors within bounds are all of about one size. `outliers` counts the elements
  /// that a tight bound rejects. docs/referee.md has the thresholds.
  bool are_general(const Tally& tally, const Hypothesis& hypothesis, int64_t outliers);

  /// Whether the errors follow the right values (a scaled or zeroed output) or the bias (one that
  /// is left out), by more than `arithmetic` can make them.
  bool is_systematic(const Arithmetic& arithmetic);

  /// Whether many elements are off, and about as far as a running sum in the arithmetic's format
  /// really puts them: not much further, and less only by what adding in groups saves.
  bool resembles_running_sum(const Arithmetic& arithmetic);

  /// Whether many elements are off, and a running sum in the arithmetic's format, which takes some
  /// power of two of terms at a time, gives most of those bit for bit.
  bool equals_running_sum(Arithmetic arithmetic);

  /// Whether most elements are over twice as far from the result of the arithmetic's narrowed
  /// operands as from the true one, and do not lean towards it. The bounds of a long sum may take
  /// in both.
  bool contradicts_narrowing(const Arithmetic& arithmetic);

  /// Whether the errors have nothing to do with that narrowing's shifts, or bear the mark of
  /// Winograd for 5 taps.
  bool points_away_from(const Arithmetic& arithmetic);

  /// The way of narrowing whose result most elements are far closer to than to the true one; the
  /// best of several, or null.
  const Arithmetic* narrowing_shown(std::span<const Hypothesis> hypotheses);

  /// Whether the errors follow the shifts that the arithmetic's narrowed operands bring, as they do
  /// if one factor, or a share of each sum, was narrowed.
  bool follows_narrowing(const Arithmetic& arithmetic);

  /// Whether it has many distinct elements, of which too few fail a direct sum's bounds to show a
  /// pattern.
  [[nodiscard]] bool few_of_many_fail() const;

  /// The sample without repeats of one right value: among equal sums, any error looks like a
  /// pattern.
  [[nodiscard]] const std::vector<JudgedElement>& distinct_elements() const { return distinct_; }

 private:
  /// Whether nearly all elements are exact, though Winograd would have disturbed most.
  bool is_too_exact_for(const Arithmetic& arithmetic, const Tally& tally);

  /// The sampled elements that are not their reference rounded, if there are many. Even a sum that
  /// is rounded just twice is off in a quarter of its elements.
  [[nodiscard]] std::vector<Place> many_off(const FloatFormat& format) const;

  /// The errors that a running sum in the arithmetic's format has.
  std::vector<double> running_errors(Arithmetic arithmetic);

  std::vector<Probe::Result> emulated_sample(Arithmetic arithmetic, int64_t count);

  Probe& probe_;
  int output_;
  View result_;
  std::vector<JudgedElement> distinct_;
  std::vector<Place> places_;
  std::vector<double> references_;
  std::vector<double> errors_;
  std::vector<double> biases_;
};

}  // namespace firstdiff
