// A stack as the user names it, and questions about what it has loaded.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/text.h"
#include "formats/core/stack.h"

namespace firstdiff {

/// If both members are empty, the stack is whatever the environment provides.
struct StackPlace {
  std::vector<std::filesystem::path> folders;  ///< As for --stack.
  std::string python;                          ///< As for --python.
};

/// The property of a Python's description that says where one of its libraries lies.
inline std::string folder_property(const std::string& library) {
  return in_lower_case(library) + "_folder";
}

/// The first warning that the stack's libraries do not belong together. Empty if there is none.
inline std::string mixture_in(const StackDescription& stack) {
  const Note* mixture = find_note(stack.warnings, NoteKind::kMixedLibraries);
  return mixture == nullptr ? "" : mixture->sentence();
}

/// The version of "cuDNN", "cuBLAS" or "PyTorch". Empty if the stack lacks that library.
inline std::string library_version(const StackDescription& stack, const std::string& name) {
  for (const LibraryFile& library : stack.libraries) {
    if (library.name == name) return library.version;
  }
  return "";
}

}  // namespace firstdiff
