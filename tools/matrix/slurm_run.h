// A matrix on each node of a cluster. Slurm does the scheduling.
#pragma once

#include "tools/matrix/matrix_run.h"

namespace firstdiff {

struct SlurmOptions {
  std::string nodes;  ///< A host list, such as "gpu[01-16]".
  std::string partition;
  int64_t timeout = 3600;         ///< Seconds for a node, with its wait in the queue.
  std::vector<std::string> srun;  ///< Extra options for srun, which override ours.
  std::vector<std::string> task;  ///< The arguments of `firstdiff matrix` on each node.
};

/// Starts one srun for each node, so that a node that dies does not end the others. A node that
/// gives no result is a skipped cell.
Matrix supervise_slurm_matrix(const ReplayTask& task, const Supervision& supervision,
                              const MatrixOptions& options, const SlurmOptions& slurm);

}  // namespace firstdiff
