// The files of a stack that the user named.
#pragma once

#include <filesystem>
#include <vector>

namespace firstdiff {

/// The libraries of a named stack. With none, the dynamic linker finds them as it would for any
/// program.
struct StackFiles {
  std::vector<std::filesystem::path> libraries;  ///< To load by full path, dependencies first.
};

}  // namespace firstdiff
