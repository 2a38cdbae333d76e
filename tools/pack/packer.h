// `pack`, on the supervisor's side.
#pragma once

#include "tools/tasks/supervisor.h"

namespace firstdiff {

/// Writes the zip to `job.output`, and returns the report that is in it, with its `packing`. That
/// is a replay's, or without one the capture's. Unless `job.pack` names a suspect, it is the first
/// layer that fails.
Report supervise_packing(Job job, bool replay, const Supervision& supervision);

}  // namespace firstdiff
