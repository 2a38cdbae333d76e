// A row of the table of explanations: one arithmetic, or one fault. Each has a file in
// explanations/.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/referee/evidence/evidence.h"

namespace firstdiff {

/// Why the evidence speaks against a prediction; empty if it does not.
using Objection = std::string;

using Predictions = std::vector<Prediction>;

/// An arithmetic has `predict`, and may have any of the four after it, which are called in this
/// order. A fault has only `find_fault`.
struct Explanation {
  const char* name = "";
  const char* applies = "";  ///< Where `predict` gives anything, in words.

  Predictions (*predict)(const Circumstances&) = nullptr;
  /// Fits a prediction to what the evidence shows already.
  Objection (*refine)(Evidence&, Prediction&) = nullptr;
  /// Bounds admit faults too. These two test whether the errors are of the kind that it brings.
  Objection (*test_sample)(Evidence&, const Prediction&) = nullptr;
  Objection (*test_scan)(Evidence&, const Scan&) = nullptr;
  /// For a prediction that fits: a precision that is not permitted and shows within its bounds.
  std::string (*hidden_precision)(Evidence&, const Prediction&) = nullptr;

  /// If the failures show the fault, a sentence for the report. That is empty if the diagnosis of
  /// every failure (diagnosis.h) says it already.
  std::optional<std::string> (*find_fault)(Evidence&) = nullptr;
};

}  // namespace firstdiff
