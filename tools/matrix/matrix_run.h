// The replays of a matrix on this machine: all devices at once, and on each one stack at a time.
#pragma once

#include "compare/result/verdict.h"
#include "tools/common/replay_task.h"
#include "tools/matrix/matrix.h"

namespace firstdiff {

struct MatrixOptions {
  std::vector<std::string> stacks;   ///< As typed. If empty, the environment's own stack.
  std::vector<std::string> devices;  ///< If empty, or for "auto", every GPU.
  FailOn fail_on = FailOn::kPrecision;
  std::string tuning;  ///< The options that change a run, and that its report does not show.
};

/// A replay that cannot run is a skipped cell. Only the calling thread calls `supervision.tick`.
Matrix supervise_matrix(const ReplayTask& task, const Supervision& supervision,
                        const MatrixOptions& options);

}  // namespace firstdiff
