// Results from many places as one matrix.
#pragma once

#include <filesystem>

#include "tools/matrix/matrix.h"

namespace firstdiff {

/// Each path itself, or the *.json files at any depth below it; each file once. A folder without
/// any, or that cannot be read, stays in the list.
std::vector<std::filesystem::path> result_files(const std::vector<std::filesystem::path>& paths);

/// Whatever cannot be used becomes a skipped cell. So do the results of another bundle than that of
/// the majority; without a majority this throws.
Matrix merge_files(const std::vector<std::filesystem::path>& files, FailOn fail_on);

/// The same for results that are at hand. Each has a cell at least.
Matrix merge_results(std::vector<Matrix> parts, FailOn fail_on);

}  // namespace firstdiff
