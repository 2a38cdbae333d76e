// `reduce`, on the supervisor's side: each step is a worker of its own.
#pragma once

#include "tools/common/replay_task.h"
#include "tools/reduce/reduction.h"

namespace firstdiff {

struct ReduceRequest {
  ReplayTask replay;  ///< The bundle, and how its layers are to run.
  std::filesystem::path output;
  Notes notes;  ///< For the bundle that is written.
};

/// Files that a reduction may write on its way.
struct ReduceScratch {
  std::filesystem::path operands;  ///< Those that the bundle lacks.
  std::filesystem::path cut;       ///< The bundle of a compiled region with fewer nodes.
};

struct ReduceResult {
  /// The report on the new bundle. If none was written, it is the replay's, with a note on why.
  Report report;
  std::optional<Reduction> reduction;  ///< Empty if nothing was written.
};

/// Writes the smallest case that fails. The files of `scratch` are empty.
ReduceResult supervise_reduction(ReduceRequest request, const Supervision& supervision,
                                 const ReduceScratch& scratch);

/// Writes one layer as the bundle has it. Nothing runs.
ReduceResult supervise_cut(const ReduceRequest& request, int64_t layer,
                           const Supervision& supervision);

}  // namespace firstdiff
