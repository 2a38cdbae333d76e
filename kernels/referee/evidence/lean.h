// How an output's errors go with the shifts that narrowing its operands would bring. If a share of
// each sum was narrowed, they have that share as a slope; other errors have none.
#pragma once

#include <span>

#include "kernels/referee/evidence/probe.h"

namespace firstdiff {

/// Sums over a sample. docs/internals/referee.md has the thresholds.
struct Lean {
  int64_t nearer_the_truth = 0;      ///< Those over twice as close to it, less the others.
  int64_t nearer_the_emulation = 0;  ///< The same for four times.
  double unexplained = 0;            ///< The total distance from the emulation.
  double overlap = 0;
  double variance = 0;  ///< Of the overlap.
  double errors = 0;    ///< Their squares.
  double shifts = 0;    ///< Theirs.

  /// These three are about the least share that is looked for.
  [[nodiscard]] bool rules_out_a_share() const;
  [[nodiscard]] bool is_nearer_to_none() const;
  [[nodiscard]] bool shows_a_share() const;

  /// Whether the slope is clearly less than that of a whole sum, and could well be none.
  [[nodiscard]] bool is_unrelated() const;

  /// Whether the errors are too large to come from narrowing.
  [[nodiscard]] bool is_swamped() const;
};

Lean lean_of(std::span<const Probe::Result> sample);

/// Without what elements have in common, which would pass for evidence: equal sums count once, and
/// the mean error and shift are taken off.
Lean independent_lean_of(std::span<const Probe::Result> sample);

}  // namespace firstdiff
