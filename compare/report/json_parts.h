// What the JSON reports share. Slow to compile: include it from few files.
#pragma once

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/enum_names.h"
#include "formats/core/stack.h"

namespace firstdiff {

using Object = nlohmann::ordered_json;

constexpr int kSchema = 1;

inline Object word_or_null(const std::string& word) {
  return word.empty() ? Object() : Object(word);
}

inline Object number_json(const std::optional<double>& value) {
  if (!value) return nullptr;
  if (std::isfinite(*value)) return *value;
  if (std::isnan(*value)) return "nan";
  return *value > 0 ? "inf" : "-inf";
}

inline std::string dumped(const Object& object) {
  // In ASCII, since this may go to a terminal too.
  return object.dump(2, ' ', true, Object::error_handler_t::replace) + "\n";
}

inline Object libraries_json(const StackDescription& stack) {
  Object libraries = Object::array();
  for (const LibraryFile& library : stack.libraries) {
    libraries.push_back({{"name", library.name},
                         {"version", word_or_null(library.version)},
                         {"path", word_or_null(library.path)}});
  }
  return libraries;
}

}  // namespace firstdiff
