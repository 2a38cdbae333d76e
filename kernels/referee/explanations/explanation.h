// A row of the table of explanations: an arithmetic or a fault. Each has a file in this folder.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/referee/evidence/evidence.h"

namespace firstdiff {

/// Why the evidence speaks against a prediction; empty if it does not.
using Objection = std::string;

using Predictions = std::vector<Prediction>;

/// A row for an arithmetic has `predict`, and may have the four functions after it, which are
/// called in this order. A row for a fault has only `find_fault`.
struct Explanation {
  const char* name = "";
  const char* applies = "";  ///< Says in words to which layers the row applies.

  Predictions (*predict)(const LayerFacts&) = nullptr;
  /// Adjusts a prediction to the evidence that has been gathered so far.
  Objection (*refine)(Evidence&, Prediction&) = nullptr;
  /// A fault may lie within the bounds, so these two test whether the errors have the right form.
  Objection (*test_sample)(Evidence&, const Prediction&) = nullptr;
  Objection (*test_scan)(Evidence&, const Scan&) = nullptr;
  /// For a prediction that fits: names a forbidden precision that shows within its bounds, if any.
  std::string (*hidden_precision)(Evidence&, const Prediction&) = nullptr;

  /// If the failures show the fault, a sentence for the report. That is empty if the diagnosis of
  /// every failure (diagnosis.h) says it already.
  std::optional<std::string> (*find_fault)(Evidence&) = nullptr;
};

}  // namespace firstdiff
