// Finding the CUDA libraries in a folder that the user named.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "kernels/cuda/driver/library_name.h"

namespace firstdiff {

struct FoundLibrary {
  cuda::LibraryName name;      ///< With the fullest version that the file or its target gives.
  std::filesystem::path file;  ///< Absolute, and it may be a link.

  /// Returns -1 if no file name gives the version.
  [[nodiscard]] int major() const { return name.version.empty() ? -1 : name.version.front(); }
};

/// The keys are the stems of the file names.
using FoundLibraries = std::map<std::string, FoundLibrary>;

/// What a folder of libraries holds. Of several major versions, it gives the one that the bare
/// ".so" name leads to, or else the newest.
FoundLibraries libraries_in(const std::filesystem::path& folder);

/// The libraries of a toolkit, a conda or pip environment, or a plain folder. Throws an Error if it
/// is missing or holds neither cuDNN nor cuBLAS nor NVRTC.
FoundLibraries libraries_of_stack(const std::filesystem::path& root);

/// The family's main library, or null.
const FoundLibrary* front_of(const FoundLibraries& libraries, cuda::Family family);

/// Whether the folder holds link-time stand-ins, which do nothing.
bool is_stubs_folder(const std::filesystem::path& folder);

/// In the order of their names; none if the folder cannot be read.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder);

}  // namespace firstdiff
