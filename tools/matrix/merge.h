// Results from many places as one matrix.
#pragma once

#include <filesystem>

#include "tools/matrix/matrix.h"

namespace firstdiff {

/// Expands each folder into the *.json files at any depth below it, and drops duplicates. A folder
/// that has none, or cannot be read, stays in the list.
std::vector<std::filesystem::path> result_files(const std::vector<std::filesystem::path>& paths);

/// A file that cannot be used becomes a skipped cell. So does a result for another bundle than most
/// results are for. Throws if no bundle has a majority.
Matrix merge_files(const std::vector<std::filesystem::path>& files, FailOn fail_on);

/// Like merge_files(), for results in memory. Each must have at least one cell.
Matrix merge_results(std::vector<Matrix> parts, FailOn fail_on);

}  // namespace firstdiff
