// Where fetched stacks and unfinished bisections are kept.
#pragma once

#include <filesystem>
#include <string>

namespace firstdiff {

/// FIRSTDIFF_CACHE, or else firstdiff/ in XDG_CACHE_HOME or ~/.cache. It need not exist.
std::filesystem::path cache_folder();

/// 16 hex digits, for a file's name.
std::string cache_key(const std::string& identity);

/// Empty if the variable is not set.
std::string environment_variable(const char* name);

}  // namespace firstdiff
