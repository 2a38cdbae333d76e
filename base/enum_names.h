// The words that stand for enum values in files, flags and reports. An enum takes part by having an
// overload of enum_names(), in the order of its values.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace firstdiff {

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
