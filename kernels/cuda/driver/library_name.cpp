#include "kernels/cuda/driver/library_name.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>

namespace firstdiff::cuda {
namespace {

// The libraries that others of their family need. Unlisted ones load next, and the main one last.
constexpr std::array kFoundations{"libcudnn_graph",     "libcudnn_ops",       "libcudnn_ops_infer",
                                  "libcudnn_ops_train", "libcudnn_cnn_infer", "libcudnn_adv_infer"};

std::optional<Family> family_of(std::string_view stem) {
  if (stem == "libcublas" || stem == "libcublasLt") return Family::kCublas;
  if (stem == "libnvrtc" || stem == "libnvrtc-builtins") return Family::kNvrtc;
  if (stem == "libcudnn" || stem.starts_with("libcudnn_")) return Family::kCudnn;
  return std::nullopt;
}

/// Reads ".9.14.0".
std::optional<std::vector<int>> dotted_numbers(std::string_view rest) {
  std::vector<int> numbers;
  while (!rest.empty()) {
    int number = 0;
    const auto [end, error] = std::from_chars(rest.data() + 1, rest.data() + rest.size(), number);
    if (rest.front() != '.' || error != std::errc{}) return std::nullopt;
    numbers.push_back(number);
    rest.remove_prefix(static_cast<size_t>(end - rest.data()));
  }
  return numbers;
}

}  // namespace

bool LibraryName::is_front() const {
  return stem == "libcublas" || stem == "libnvrtc" || stem == "libcudnn";
}

int LibraryName::load_rank() const {
  const auto place = std::ranges::find(kFoundations, stem) - kFoundations.begin();
  return static_cast<int>(family) * 100 + (is_front() ? 99 : static_cast<int>(place));
}

std::optional<LibraryName> parse_library_name(const std::filesystem::path& file) {
  const std::string name = file.filename().string();
  const size_t suffix = name.find(".so");
  if (suffix == std::string::npos) return std::nullopt;
  const std::string stem = name.substr(0, suffix);
  const auto family = family_of(stem);
  const auto version = dotted_numbers(std::string_view(name).substr(suffix + 3));
  if (!family || !version) return std::nullopt;
  return LibraryName{*family, stem, *version};
}

std::string family_name(Family family) {
  return std::array{"cuBLAS", "NVRTC", "cuDNN"}.at(static_cast<size_t>(family));
}

std::string version_in_name(const std::filesystem::path& file) {
  const std::string name = file.filename().string();
  const size_t suffix = name.find(".so.");
  return suffix == std::string::npos ? "" : name.substr(suffix + 4);
}

std::vector<std::filesystem::path> library_path() {
  const char* variable = std::getenv("LD_LIBRARY_PATH");
  std::vector<std::filesystem::path> folders;
  for (std::string_view rest = variable != nullptr ? variable : ""; !rest.empty();) {
    const size_t end = std::min(rest.find_first_of(":;"), rest.size());
    if (end > 0) folders.emplace_back(rest.substr(0, end));
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return folders;
}

}  // namespace firstdiff::cuda
