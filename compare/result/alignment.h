// What aligning two recordings has found beyond the faults of kernels, as plain data.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

namespace firstdiff {

/// Why two runs differ by more than rounding.
enum class Cause { kKernel, kModule, kWeights, kInputs, kRandom };
constexpr auto enum_names(Cause /*tag*/) {
  return std::array{"kernel", "module", "weights", "inputs", "random"};
}

/// An input or a weight that the two runs do not share.
struct SourceDifference {
  Cause cause = Cause::kInputs;
  std::string name;  ///< In the capture.
  std::string how;   ///< "3 of 768 elements differ, by up to 0.01".
};

/// The first module that, given inputs within rounding, gives outputs beyond it.
struct ProgramDifference {
  Cause cause = Cause::kModule;
  std::string module;
  std::vector<std::string> reasons;  ///< Sentences on how the two sides' calls differ.
  double size = 0;                   ///< Relative to the values.
  double rounding = 0;               ///< How much of that rounding could explain.
};

enum class DecisionKind { kToken, kChoice, kRoute, kThreshold, kSample, kOther };
constexpr auto enum_names(DecisionKind /*tag*/) {
  return std::array{"token", "choice", "route", "threshold", "sample", "other"};
}

/// An integer or a bool that was made from floats, and that has changed the program's results.
struct ChangedDecision {
  int64_t layer = 0;  ///< A row of the report.
  DecisionKind kind = DecisionKind::kOther;
  int64_t output = 0;
  std::optional<int64_t> position;  ///< Empty if the bundles do not hold the element.
  double capture = 0;
  double replay = 0;
  std::optional<double> margin;  ///< The gap between the two candidates, in the capture if known.
  std::optional<double> margin_in_replay;
  double size = 0;              ///< That of the larger candidate.
  bool is_drawn = false;        ///< It is a sample, and its margin is only an upper bound.
  bool parts_the_runs = false;  ///< They go on from different inputs.
  bool within_rounding = true;  ///< No fault and no difference of the programs came before it.
};

}  // namespace firstdiff
