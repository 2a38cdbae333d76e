// Options written out again as the user would type them, for the commands that reports suggest.
// Each result starts with a space, unless it is empty or its comment says otherwise.
#pragma once

#include "tools/common/replay_task.h"

namespace firstdiff {

/// A path as one word of a shell command, without a space before it.
std::string path_word(const std::filesystem::path& path);

/// The options that change how layers run.
std::string tuning_words(const RunOptions& run);

/// Each --import, without the folders of files.
std::string shareable_import_words(const ReplayTask& replay);

/// The options that say where layers run, followed by tuning_words().
std::string place_words(const ReplayTask& replay, const Supervision& supervision);

/// --chained, --precision and --settings.
std::string rule_words(const ReplayOptions& replay);

/// The options that can change a verdict and that no other note mentions, without the first space.
std::string verdict_changing_words(const ReplayTask& replay, const Supervision& supervision);

/// "pack B.h5 -o B.zip", without a space before it.
std::string pack_words(const std::filesystem::path& bundle);
std::string reduce_words(const std::filesystem::path& bundle);

/// All the options with which another command replays the bundle in the same way.
std::string replay_words(const ReplayTask& replay, const Supervision& supervision);

}  // namespace firstdiff
