// One library of a stack as a stack of its own, to lay over another.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace firstdiff {

/// A temporary folder of links.
class OneLibrary {
 public:
  /// `name` is "cuDNN" or "cuBLAS". Throws StackUnavailable if the folders have no files of it.
  OneLibrary(const std::vector<std::filesystem::path>& folders, const std::string& name);
  OneLibrary(const OneLibrary&) = delete;
  OneLibrary& operator=(const OneLibrary&) = delete;
  ~OneLibrary();

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

 private:
  std::filesystem::path folder_;
};

}  // namespace firstdiff
