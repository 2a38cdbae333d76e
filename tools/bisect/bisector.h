// `bisect`, on the supervisor's side.
#pragma once

#include "tools/bisect/bisection.h"
#include "tools/tasks/supervisor.h"

namespace firstdiff {

struct BisectOptions {
  std::vector<std::string> stacks;  ///< As typed: folders, Pythons and package specs.
  FailOn fail_on = FailOn::kPrecision;
  bool all = false;
  bool dry_run = false;  ///< Only order the stacks, as far as that needs no download.
  std::function<void(const std::string& line)> say;  ///< For downloads and each result.
};

/// `job` and `supervision` have the bundle, and the options of each replay.
Bisection supervise_bisection(const Job& job, const Supervision& supervision,
                              const BisectOptions& options);

}  // namespace firstdiff
