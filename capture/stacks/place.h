// A stack as the user names it, and what it turns out to be.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/text.h"
#include "formats/core/stack.h"

namespace firstdiff {

/// With neither, it is the environment as it is.
struct StackPlace {
  std::vector<std::filesystem::path> folders;  ///< As for --stack.
  std::string python;                          ///< As for --python.
};

struct StackSurvey {
  std::string name;
  std::string problem;      ///< Why it cannot be used; empty if it can.
  bool mixed = false;       ///< Its libraries do not belong together.
  StackDescription loaded;  ///< Without a device.
};

/// The property of a Python's survey that says where one of its libraries lies.
inline std::string folder_property(const std::string& library) {
  return in_lower_case(library) + "_folder";
}

/// Of "cuDNN", "cuBLAS" or "PyTorch". Empty if it is not there.
inline std::string library_version(const StackDescription& stack, const std::string& name) {
  for (const LibraryFile& library : stack.libraries) {
    if (library.name == name) return library.version;
  }
  return "";
}

}  // namespace firstdiff
