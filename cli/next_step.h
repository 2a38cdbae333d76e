// The command that a report suggests.
#pragma once

#include "tools/tasks/supervisor.h"

namespace firstdiff::cli {

/// "Next: firstdiff reduce B.h5 -o small.h5", with the options that say where and how the replay
/// ran; `pack` for a reduced bundle, and nothing for a zip of one. Empty unless the job is a replay
/// in which the referee's own bounds fail the replay's side.
std::string next_step(const Report& report, const Job& job, const Supervision& supervision);

/// "Next: firstdiff pack small.h5 -o small.zip", likewise.
std::string step_after_reduce(const std::filesystem::path& reduced, const Job& job,
                              const Supervision& supervision);

// The options that are in use, each after a space.
std::string tuning_words(const RunOptions& run);

/// Those and the others that can change a replay's verdict, without a leading space.
std::string telling_words(const Job& job, const Supervision& supervision);
std::string rule_words(const ReplayOptions& replay);  ///< --chained, --precision and --settings.

}  // namespace firstdiff::cli
