#include "capture/stacks/discovery.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "capture/stacks/cache.h"
#include "capture/stacks/stack_folder.h"
#include "kernels/cuda/driver/shared_library.h"

namespace firstdiff {
namespace {

namespace fs = std::filesystem;

/// The libraries' files, with links resolved. Empty if the folder has neither cuDNN nor cuBLAS.
std::set<fs::path> stack_files_in(const fs::path& folder) {
  std::set<fs::path> files;
  try {
    for (const auto& [stem, library] : libraries_of_stack(folder)) {
      if (library.name.family != cuda::Family::kNvrtc) files.insert(cuda::real_path(library.file));
    }
  } catch (const Error&) {
    return {};
  }
  return files;
}

struct StackCollector {
  void search(const fs::path& folder, int depth) {
    std::error_code ignored;
    if (!fs::is_directory(folder, ignored)) return;
    const std::set<fs::path> files = stack_files_in(folder);
    if (!files.empty() && seen.insert(files).second) found.push_back(folder);
    // Below a stack or an environment, only envs/ can hold further stacks.
    if (!files.empty() || fs::exists(folder / "conda-meta", ignored) ||
        fs::exists(folder / "pyvenv.cfg", ignored)) {
      if (depth > 0) search(folder / "envs", 1);
      return;
    }
    for (const fs::path& entry : depth > 0 ? entries_of(folder) : std::vector<fs::path>{}) {
      if (entry.filename() != "pkgs" && entry.filename() != ".git") search(entry, depth - 1);
    }
  }

  std::set<std::set<fs::path>> seen;
  std::vector<fs::path> found;
};

}  // namespace

std::vector<fs::path> stacks_under(const fs::path& folder) {
  StackCollector collector;
  collector.search(folder, 3);
  return collector.found;
}

std::vector<fs::path> installed_stacks() {
  StackCollector collector;
  for (const char* name : {"VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"})
    collector.search(environment_variable(name), 0);
  for (const char* folder : {".venv", "venv", "/usr", "/usr/local"}) collector.search(folder, 0);
  for (const fs::path& entry : entries_of("/usr/local")) {
    if (entry.filename().string().starts_with("cuda")) collector.search(entry, 0);
  }
  collector.search("/opt", 2);
  collector.search(environment_variable("MAMBA_ROOT_PREFIX"), 2);
  collector.search(cache_folder() / "stacks", 1);
  const fs::path home = environment_variable("HOME");
  if (home.empty()) return collector.found;
  collector.search(home / ".local", 0);
  std::ifstream listed(home / ".conda/environments.txt");
  for (std::string line; std::getline(listed, line);) collector.search(line, 0);
  for (const char* folder : {"miniconda3", "anaconda3", "miniforge3", "mambaforge", "micromamba",
                             ".conda", ".virtualenvs", ".pyenv/versions", "envs", ".venv"})
    collector.search(home / folder, 2);
  return collector.found;
}

bool is_program(const std::string& name) {
  const auto runs = [](const fs::path& file) {
    std::error_code ignored;
    return fs::is_regular_file(file, ignored) && access(file.c_str(), X_OK) == 0;
  };
  if (name.find('/') != std::string::npos) return runs(name);
  return std::ranges::any_of(
      parts_between(environment_variable("PATH"), ':'),
      [&](const std::string& folder) { return runs(fs::path(folder) / name); });
}

}  // namespace firstdiff
