// What the name of a file says about the CUDA library in it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace firstdiff::cuda {

/// Groups of files that are released together, in the order in which they are loaded.
enum class Family { kCublas, kNvrtc, kCudnn };

/// "libcudnn_ops.so.9.14.0" has the stem "libcudnn_ops" and the version {9, 14, 0}.
struct LibraryName {
  Family family = Family::kCudnn;
  std::string stem;
  std::vector<int> version;

  /// Whether this is the file that programs link to, rather than a part that it loads.
  [[nodiscard]] bool is_front() const;

  /// Files with a lower rank are loaded first.
  [[nodiscard]] int load_rank() const;
};

/// Empty for any file that is not part of cuBLAS, NVRTC or cuDNN.
std::optional<LibraryName> parse_library_name(const std::filesystem::path& file);

/// "cuBLAS", "NVRTC" or "cuDNN".
std::string family_name(Family family);

/// The digits and dots after ".so.", or nothing.
std::string version_in_name(const std::filesystem::path& file);

/// The folders of LD_LIBRARY_PATH, in order.
std::vector<std::filesystem::path> library_path();

}  // namespace firstdiff::cuda
