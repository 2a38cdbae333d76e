// Turning --stack folders into the files and the environment that a worker needs.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "kernels/cuda/backend/cuda_backend.h"

namespace firstdiff {

/// Lives in the supervisor for as long as the worker runs, since it owns a folder of links.
class PreparedStack {
 public:
  /// Each folder is a toolkit, a conda or pip environment, or a plain folder of libraries; a later
  /// one overrides the libraries that it has. With no folders nothing is changed. Throws an Error
  /// if a folder is missing or holds no CUDA library. Loads nothing.
  explicit PreparedStack(const std::vector<std::filesystem::path>& folders);
  PreparedStack(const PreparedStack&) = delete;
  PreparedStack& operator=(const PreparedStack&) = delete;
  ~PreparedStack();

  [[nodiscard]] const StackFiles& files() const { return files_; }

  /// Variables to set before the worker is executed.
  [[nodiscard]] const std::map<std::string, std::string>& environment() const {
    return environment_;
  }

 private:
  StackFiles files_;
  std::map<std::string, std::string> environment_;
  std::filesystem::path links_;
};

}  // namespace firstdiff
