// What a file of several arrays holds.
#pragma once

#include <map>
#include <string>

#include "base/error.h"
#include "formats/core/array.h"

namespace firstdiff {

/// What numpy.savez() calls the first array that it was given without a name.
constexpr const char* kUnnamedArray = "arr_0";

struct ArrayListing {
  std::map<std::string, ArrayPtr> arrays;
  /// The error of each entry that cannot be read, such as an array of strings. It is reported only
  /// if that entry is needed.
  std::map<std::string, std::string> unreadable;

  template <class Open>
  void add(const std::string& name, const Open& open) {
    try {
      arrays.emplace(name, open());
    } catch (const Error& error) {
      unreadable.emplace(name, error.what());
    }
  }

  [[nodiscard]] bool has(const std::string& name) const {
    return arrays.contains(name) || unreadable.contains(name);
  }
  [[nodiscard]] bool has_one_unnamed() const { return has(kUnnamedArray) && !has("arr_1"); }

  /// Throws the entry's error, if it has one.
  void require_readable(const std::string& name) const {
    if (const auto found = unreadable.find(name); found != unreadable.end())
      throw Error(found->second);
  }
};

}  // namespace firstdiff
