// `pack`: the worker's task writes a zip, and the supervisor sees whether that shows the fault.
#pragma once

#include "tools/common/replay_task.h"
#include "tools/pack/pack.h"

namespace firstdiff {

struct PackTask {
  static constexpr const char* kName = "pack";
  using Result = Packing;

  BundleFiles bundle;  ///< The zip leaves out the weights that its files have.
  PackOptions options;
  std::filesystem::path output;

  [[nodiscard]] Stage first_stage() const { return bundle.opening(); }
  Packing run(Worker& worker) const;
};

struct PackResult {
  Report report;  ///< The one in the zip: the replay's, or without a replay the capture's.
  Packing packing;
};

/// Unless the task names a suspect, that is the first layer that fails.
PackResult supervise_packing(PackTask task, const std::optional<ReplayTask>& replay,
                             const Supervision& supervision);

}  // namespace firstdiff
