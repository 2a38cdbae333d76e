// The command that a report suggests.
#pragma once

#include "compare/jobs/supervisor.h"

namespace firstdiff::cli {

/// "Next: firstdiff reduce B.h5 -o small.h5", with the options that say where the replay ran. Empty
/// unless the job is a replay in which the replay's side fails.
std::string next_step(const Report& report, const Job& job, const Supervision& supervision);

}  // namespace firstdiff::cli
