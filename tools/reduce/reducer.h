// `reduce`, on the supervisor's side: each step is a worker of its own.
#pragma once

#include "tools/tasks/supervisor.h"

namespace firstdiff {

/// How the note of a reduced bundle begins.
constexpr std::string_view kReducedFrom = "reduced from layer ";

/// Writes the smallest case to `job.output`, and returns the report on that with its `reduction`.
/// Without a `reduction` nothing was written, and the report is the replay's, with a note on why.
/// `scratch` is an empty file that may be overwritten.
Report supervise_reduction(Job job, const Supervision& supervision,
                           const std::filesystem::path& scratch);

/// The same for one layer as the bundle has it. Nothing runs.
Report supervise_cut(Job job, int64_t layer, const Supervision& supervision);

}  // namespace firstdiff
