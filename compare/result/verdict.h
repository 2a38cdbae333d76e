// Every verdict is decided here: that of a layer, from the findings on its two sides; that of a
// report; and whether a command passes.
#pragma once

#include <functional>

#include "compare/result/report.h"

namespace firstdiff {

/// How the outputs of a layer's two sides relate.
struct Agreement {
  bool same_bits = false;
  /// For a layer without a reference of ours, an element that no rounding could have moved so far.
  std::optional<ElementReport> gross_difference;
  /// Both sides' values of an element, as far as they are known.
  std::function<ElementReport(Place)> values_at = [](Place place) {
    return ElementReport{place.output, place.position};
  };
};

/// Gives its verdict to a row whose `capture`, `replay` and `same_inputs` are set.
void decide(LayerReport& row, const Agreement& agreement, Judge judge);

/// Gives its verdict to a row that has only a `capture`.
void decide_alone(LayerReport& row);

/// Gives its verdict to a row that has `only_in`. A layer without a referee passes only if it
/// `is_vouched_for`: its outputs went into values that agree with the other program's.
void decide_unpaired(LayerReport& row, bool is_vouched_for, Judge judge);

/// These follow decide() or decide_unpaired(). A fault of the layer's own kernel comes first.
void decide_programs_differ(LayerReport& row, ProgramDifference difference, ElementReport element);
void decide_uncompared(LayerReport& row, const std::string& reason);

Verdict overall_verdict(const Report& report);

/// Whether a final output is non-finite on just one side, and that side counts.
bool nonfinite_on_one_side(const Report& report);

/// The least finding that fails a command.
enum class FailOn { kBits, kPrecision, kWrong };
constexpr auto enum_names(FailOn /*tag*/) { return std::array{"bits", "precision", "wrong"}; }

/// Whether a report passes under --fail-on, and if not, why.
struct Outcome {
  enum class Kind { kPassed, kIncomplete, kLayerFails, kNonfiniteOutput, kBitsDiffer };

  Kind kind = Kind::kIncomplete;
  const LayerReport* layer = nullptr;  ///< The first that fails, or whose bits differ.
};
Outcome outcome_of(const Report& report, FailOn fail_on);

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;
constexpr int kExitIncomplete = 125;
int exit_code(const Report& report, FailOn fail_on);

}  // namespace firstdiff
