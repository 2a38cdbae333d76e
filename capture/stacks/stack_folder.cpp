#include "capture/stacks/stack_folder.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "base/error.h"
#include "kernels/cuda/driver/shared_library.h"

namespace firstdiff {
namespace {

namespace fs = std::filesystem;

// Where a stack keeps its libraries. The earlier place wins, so the wheels of an environment come
// before its conda packages, as they do for the PyTorch in it.
constexpr std::array kLibraryPlaces{
    "",
    "lib*/python*/*-packages/nvidia/*/lib",
    "lib*/python*/*-packages/torch/lib",
    "nvidia/*/lib",  // From site-packages.
    "torch/lib",
    "lib64",
    "lib",
    "lib/*-linux-gnu",
    "*-linux-gnu",
    "targets/*-linux/lib",
};

std::vector<fs::path> matching_folders(const fs::path& root, const fs::path& pattern) {
  std::vector<fs::path> folders{root};
  for (const fs::path& step : pattern) {
    std::vector<fs::path> deeper;
    for (const fs::path& folder : folders) {
      for (const fs::path& entry : entries_of(folder)) {
        if (fnmatch(step.c_str(), entry.filename().c_str(), 0) == 0) deeper.push_back(entry);
      }
    }
    folders = std::move(deeper);
  }
  return folders;
}

/// Orders the files of one stem. Programs load the name with the major version alone, so among
/// several releases of one major version that name decides.
auto preference(const FoundLibrary& library, int default_major) {
  const auto own = cuda::parse_library_name(library.file);
  const size_t parts = own ? own->version.size() : 0;
  return std::tuple(library.major() == default_major && default_major >= 0, library.major(),
                    parts == 1, library.name.version, parts > 0);
}

std::vector<FoundLibrary> candidates_in(const fs::path& folder) {
  std::vector<FoundLibrary> candidates;
  for (const fs::path& file : entries_of(folder)) {
    auto name = cuda::parse_library_name(file);
    std::error_code ignored;
    if (!name || !fs::is_regular_file(file, ignored)) continue;
    const fs::path target = cuda::real_path(file);
    if (is_stubs_folder(target.parent_path())) continue;
    const auto fuller = cuda::parse_library_name(target);
    if (fuller && fuller->version.size() > name->version.size()) name->version = fuller->version;
    candidates.push_back({*name, file});
  }
  return candidates;
}

}  // namespace

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  std::ranges::sort(entries);
  return entries;
}

const FoundLibrary* front_of(const FoundLibraries& libraries, cuda::Family family) {
  for (const auto& [stem, library] : libraries) {
    if (library.name.family == family && library.name.is_front()) return &library;
  }
  return nullptr;
}

bool is_stubs_folder(const fs::path& folder) {
  return cuda::real_path(folder).filename() == "stubs";
}

FoundLibraries libraries_in(const fs::path& folder) {
  std::vector<FoundLibrary> candidates = candidates_in(folder);
  // Main libraries come first, since their parts must have the same major version.
  std::stable_partition(candidates.begin(), candidates.end(),
                        [](const FoundLibrary& library) { return library.name.is_front(); });
  std::map<std::string, int> default_majors;
  for (const FoundLibrary& library : candidates) {
    if (library.file.extension() == ".so") default_majors[library.name.stem] = library.major();
  }
  FoundLibraries found;
  for (const FoundLibrary& library : candidates) {
    const FoundLibrary* front = front_of(found, library.name.family);
    if (!library.name.is_front() && front != nullptr && front->major() >= 0 &&
        library.major() >= 0 && library.major() != front->major()) {
      continue;
    }
    const int default_major = default_majors.try_emplace(library.name.stem, -1).first->second;
    FoundLibrary& best = found.try_emplace(library.name.stem, library).first->second;
    if (preference(library, default_major) > preference(best, default_major)) best = library;
  }
  return found;
}

FoundLibraries libraries_of_stack(const fs::path& root) {
  std::error_code ignored;
  if (!fs::is_directory(root, ignored)) {
    fail("stack {} {}", root.string(),
         fs::exists(root, ignored) ? "is not a folder" : "does not exist");
  }
  const fs::path real_root = cuda::real_path(root);
  std::vector<fs::path> patterns(kLibraryPlaces.begin(), kLibraryPlaces.end());
  // This pattern is only safe here. In a folder of several environments it would pick one blindly.
  if (real_root.filename() == "nvidia") patterns.emplace_back("*/lib");

  FoundLibraries found;
  for (const fs::path& pattern : patterns) {
    for (const fs::path& folder : matching_folders(real_root, pattern)) {
      // All files of a family come from one place.
      FoundLibraries here = libraries_in(folder);
      std::erase_if(here, [&](const auto& entry) {
        return front_of(found, entry.second.name.family) != nullptr;
      });
      here.merge(found);
      found = std::move(here);
    }
  }
  if (found.empty()) {
    fail(
        "stack {} holds no cuDNN or cuBLAS{}; name a CUDA toolkit, a conda or pip environment, or "
        "a "
        "folder with libcudnn.so.* or libcublas.so.*",
        root.string(), is_stubs_folder(root) ? ", only stubs" : "");
  }
  return found;
}

}  // namespace firstdiff
