// Finding the folders that hold cuDNN or cuBLAS. Nothing is loaded.
#pragma once

#include <filesystem>
#include <vector>

namespace firstdiff {

/// Searches the folder and three levels below it, which covers a conda installation's environments.
/// If several folders lead to the same libraries, only the first is returned.
std::vector<std::filesystem::path> stacks_under(const std::filesystem::path& folder);

/// The system's libraries, toolkits, and conda and pip environments in their usual places.
std::vector<std::filesystem::path> installed_stacks();

/// Whether it is a file that can be run, or a name for one on the path.
bool is_program(const std::string& name);

}  // namespace firstdiff
