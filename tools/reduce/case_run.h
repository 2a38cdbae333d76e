// The worker's part in a reduction: making a case's model, and running it.
#pragma once

#include "capture/cut/slice.h"
#include "compare/replay/replay.h"
#include "tools/reduce/case.h"

namespace firstdiff {

class CaseRun {
 public:
  /// Throws Unsupported if the case is no valid model.
  CaseRun(const Bundle& bundle, const Case& wanted, const ReplayOptions& options);

  /// The model's outputs are the last layer's, unless those are too large to attach to an issue.
  [[nodiscard]] const Model& model() const { return model_; }

  /// The result without its record, which the supervisor gets before a layer can crash.
  [[nodiscard]] const CaseResult& outline() const { return result_; }

  /// Runs every layer, and judges the last.
  CaseResult run(Backend& backend, Progress& progress);

 private:
  Graph whole_size_;  ///< The slice's graph, before any shrinking.
  RunOptions options_;
  Model model_;
  CaseResult result_;
};

}  // namespace firstdiff
