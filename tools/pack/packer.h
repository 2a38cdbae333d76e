// `pack`: the worker's task writes a zip, and the supervisor sees whether that shows the fault.
#pragma once

#include "tools/common/replay_task.h"
#include "tools/pack/pack.h"

namespace firstdiff {

struct PackTask {
  static constexpr const char* kName = "pack";
  using Result = PackSummary;

  BundleFiles bundle;  ///< The zip leaves out weights that these files hold.
  PackOptions options;
  std::filesystem::path output;

  [[nodiscard]] Stage first_stage() const { return bundle.opening(); }
  PackSummary run(Worker& worker) const;
};

struct PackResult {
  Report report;  ///< The replay's report, or the capture's if no replay was asked for.
  PackSummary summary;
};

/// Unless the task names a suspect, subject_of() chooses one. `operands` is an empty file that may
/// be overwritten.
PackResult supervise_pack(PackTask task, const std::optional<ReplayTask>& replay,
                          const std::filesystem::path& operands, const Supervision& supervision);

}  // namespace firstdiff
