#include "formats/core/kernel_name.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <string_view>

#include "base/text.h"

namespace firstdiff {
namespace {

constexpr size_t kLongestKernelName = 240;
constexpr size_t kMostKernelNames = 8;

/// Searches from the end, because template arguments can have parentheses too.
std::string_view without_parameters(std::string_view function) {
  if (!function.ends_with(')')) return function;
  int depth = 0;
  for (size_t i = function.size(); i-- > 0;) {
    if (function[i] == ')') ++depth;
    if (function[i] == '(' && --depth == 0) return function.substr(0, i);
  }
  return function;
}

}  // namespace

std::string readable_kernel_name(const std::string& symbol) {
  // The demangler would take a plain name such as "f" for a type.
  const std::unique_ptr<char, void (*)(void*)> demangled(
      symbol.starts_with("_Z") ? abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr)
                               : nullptr,
      std::free);
  std::string_view name = demangled ? without_parameters(demangled.get()) : symbol;
  if (name.starts_with("void ")) name.remove_prefix(5);
  if (name.size() <= kLongestKernelName) return std::string(name);
  return std::string(name.substr(0, kLongestKernelName - 3)) + "...";
}

void add_kernel_names(std::vector<std::string>& kernels, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (kernels.size() >= kMostKernelNames) return;
    add_once(kernels, name);
  }
}

}  // namespace firstdiff
