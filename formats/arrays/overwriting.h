// Checks that keep an output file from replacing something that the user still needs.
#pragma once

#include <filesystem>
#include <vector>

namespace firstdiff {

/// Throws if writing `output` would destroy one of `others`, under any name or link, whether that
/// exists yet or not.
void require_distinct(const std::filesystem::path& output,
                      const std::vector<std::filesystem::path>& others);

/// Returns `paths`, and for each folder among them the files below it that have this extension.
std::vector<std::filesystem::path> with_files_below(std::vector<std::filesystem::path> paths,
                                                    const char* extension);

/// Throws if `report` is a JSON model, a script, or a file that holds anything but text, such as a
/// bundle, a zip or an array.
void require_replaceable_by_report(const char* option, const std::filesystem::path& report);

}  // namespace firstdiff
