#include "kernels/cuda/gpu_kernels/ptx.h"

#include <map>
#include <mutex>
#include <string>

namespace firstdiff {
namespace {

/// clang writes a function's closing brace, and no other, at the start of a line.
std::string without_other_kernels(std::string_view ptx, std::string_view kernel) {
  constexpr std::string_view kBegin = "\n.visible .entry ";
  constexpr std::string_view kEnd = "\n}";
  const std::string wanted = std::string(kernel) + "(";
  std::string kept;
  for (size_t begin = 0; (begin = ptx.find(kBegin)) != std::string_view::npos;) {
    const size_t end = ptx.find(kEnd, begin) + kEnd.size();
    kept += ptx.substr(0, ptx.substr(begin + kBegin.size()).starts_with(wanted) ? end : begin);
    ptx.remove_prefix(end);
  }
  return kept += ptx;
}

}  // namespace

const char* embedded_kernel(std::string_view module, std::string_view kernel) {
  const char* whole = embedded_ptx(module);
  if (whole == nullptr) return nullptr;
  static std::mutex mutex;
  static std::map<std::pair<const char*, std::string>, std::string> made;
  const std::lock_guard lock(mutex);
  const auto [found, is_new] = made.try_emplace({whole, std::string(kernel)});
  if (is_new) found->second = without_other_kernels(whole, kernel);
  return found->second.c_str();
}

}  // namespace firstdiff
