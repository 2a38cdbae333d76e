// The worker's part in a reduction: making a case's model, and running it.
#pragma once

#include <functional>

#include "capture/cut/slice.h"
#include "compare/replay/replay.h"
#include "tools/reduce/case.h"

namespace firstdiff {

class CaseRun {
 public:
  /// Throws Unsupported if the case is no valid model.
  CaseRun(const Bundle& bundle, const Case& wanted, const ReplayOptions& options);

  /// Its outputs are the last layer's, unless they are too large to attach anyway.
  [[nodiscard]] const Model& model() const { return model_; }

  /// All but the record, for the supervisor to have before a crash.
  [[nodiscard]] const CaseResult& outline() const { return outcome_; }

  /// Runs every layer, and judges the last.
  CaseResult run(Backend& backend, Progress& progress);

 private:
  Graph whole_size_;  ///< The slice's, before any shrinking.
  RunOptions options_;
  Model model_;
  CaseResult outcome_;
};

}  // namespace firstdiff
