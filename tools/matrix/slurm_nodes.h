// Asking Slurm which nodes there are.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace firstdiff {

struct SlurmNode {
  std::string name;
  std::string partition;
  int64_t gpus = 0;  ///< The GPUs that a task can get. In a job, only the job's.
  int64_t gpus_outside_job = 0;
  int64_t cpus = 1;
  std::string obstacle;  ///< Why no task can start there; empty if one can.
};

/// Whether this process is part of a job, whose nodes it then uses.
bool in_slurm_allocation();

/// How many GPUs this process should find, if it is a Slurm task; 0 if that is not known.
int64_t gpus_given_by_slurm();

/// The nodes of the host list, or else of the allocation, the partition, or the default partition.
/// Throws if Slurm does not answer, or if there are none. `tick` is called while it waits.
std::vector<SlurmNode> slurm_nodes(std::string host_list, const std::string& partition,
                                   bool has_reservation, const std::function<void()>& tick);

/// The line that best says what went wrong.
std::string complaint_in(const std::string& printed);

}  // namespace firstdiff
