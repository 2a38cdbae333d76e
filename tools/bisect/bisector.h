// `bisect`, on the supervisor's side.
#pragma once

#include "compare/result/verdict.h"
#include "tools/bisect/bisection.h"
#include "tools/common/replay_task.h"

namespace firstdiff {

struct BisectOptions {
  std::vector<std::string> stacks;  ///< As typed: folders, Pythons and package specs.
  FailOn fail_on = FailOn::kPrecision;
  bool all = false;
  bool dry_run = false;  ///< Only order the stacks, as far as that needs no download.
};

/// `task` and `supervision` have the bundle, and the options of each replay.
Bisection supervise_bisection(const ReplayTask& task, const Supervision& supervision,
                              const BisectOptions& options);

}  // namespace firstdiff
