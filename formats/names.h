// The words that stand for enum values in files, flags and reports.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/dtype.h"
#include "formats/error.h"
#include "formats/recipe.h"

namespace firstdiff {

// An enum takes part by having an overload of enum_names(), in the order of its values.
constexpr auto enum_names(DType /*tag*/) {
  return std::array{"float64", "float32", "float16", "bfloat16", "int64", "int32", "int16",
                    "int8",    "uint64",  "uint32",  "uint16",   "uint8", "bool"};
}

constexpr auto enum_names(Distribution /*tag*/) {
  return std::array{"constant", "uniform", "normal", "integers", "ramp"};
}

template <class Enum>
std::string name_of(Enum value) {
  return enum_names(value).at(static_cast<size_t>(value));
}

template <class Enum>
std::vector<std::string> all_names() {
  const auto names = enum_names(Enum{});
  return {names.begin(), names.end()};
}

template <class Enum>
std::optional<Enum> find_name(std::string_view word) {
  const auto names = enum_names(Enum{});
  for (size_t i = 0; i < names.size(); ++i) {
    if (word == names[i]) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

/// `what` names the field in the error, as in "dtype".
template <class Enum>
Enum parse_name(std::string_view word, std::string_view what) {
  if (const auto value = find_name<Enum>(word)) return *value;
  fail("unknown {} '{}'; expected one of: {}", what, word, join(all_names<Enum>(), ", "));
}

}  // namespace firstdiff
