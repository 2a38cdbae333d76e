// Stacks that are named by package specs, and fetched by the user's own pip or micromamba.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "capture/stacks/place.h"

namespace firstdiff {

class PackageStack {
 public:
  /// "nvidia-cudnn-cu13==9.14.*" is for pip, and "cudatoolkit=10.2 cudnn=7.6" for conda-forge.
  /// Empty unless every word has a name and a version. `python` runs pip; the default is python3.
  static std::optional<PackageStack> parse(const std::string& typed, const std::string& python);

  /// The versions that the specs give for "PyTorch", "cuDNN", "cuBLAS" and "CUDA".
  [[nodiscard]] const std::map<std::string, std::string>& versions() const { return versions_; }

  [[nodiscard]] bool is_fetched() const;
  /// The command that installs the packages.
  [[nodiscard]] std::vector<std::string> command() const;

  /// Does nothing if it is fetched already. `tick` is called several times a second, and may throw.
  /// Throws StackUnavailable, and leaves nothing behind, if the installer fails.
  void fetch(const std::function<void()>& tick) const;

  /// The place is a Python if the specs include PyTorch, and otherwise a folder.
  [[nodiscard]] StackPlace place() const;

 private:
  [[nodiscard]] bool has_pytorch() const { return versions_.contains("PyTorch"); }

  std::vector<std::string> specs_;
  std::map<std::string, std::string> versions_;
  bool conda_ = false;
  std::string python_;
  std::filesystem::path folder_;
};

}  // namespace firstdiff
