// Strict conversion between plain structs and JSON. Slow to compile: include it from few files.
//
// A struct takes part by listing its fields once, in its own namespace (see formats/core/fields.h):
//
//   template <class Visit>
//   void fields(Place& x, Visit&& visit) {
//     visit("output", x.output);
//     visit("position", x.position);
//   }
//
// A value of the wrong type or out of range is an error that names its field. A missing key keeps
// the default and an unknown key is ignored, so that a later version can add fields.
#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/enum_names.h"
#include "base/shared_text.h"
#include "base/utf8.h"
#include "formats/core/attributes.h"

namespace firstdiff {

/// Parses text from outside. `what` names it in errors, which include nesting deep enough to
/// exhaust the stack of a recursive reader.
nlohmann::json parse_json_text(std::string_view source, std::string_view what);

/// For text too long to hold. `keep` sees each part and decides whether it stays in the result; it
/// must also bound the depth.
nlohmann::json parse_json_stream(std::istream& source, std::string_view what,
                                 const nlohmann::json::parser_callback_t& keep);

namespace json_fields {

using Json = nlohmann::json;

/// Where a value lies in its document: a chain of stack frames, spelled out only for an error.
struct Path {
  const Path* parent = nullptr;
  std::string_view key;
  int64_t index = -1;  ///< In a list; -1 for a key.
};

[[noreturn]] void reject(const Json& found, const Path& path, std::string_view expected);
int64_t read_integer(const Json& json, const Path& path, int64_t lowest, int64_t highest);

/// Each specialisation has `static Json write(const T&)` and `static void read(json, path, T&)`.
template <class T>
struct Codec;

template <class T>
Json write_value(const T& value) {
  return Codec<T>::write(value);
}

template <class T>
void read_value(const Json& json, const Path& path, T& value) {
  Codec<T>::read(json, path, value);
}

/// The types that json_fields.cpp converts.
template <class T>
concept Leaf = std::same_as<T, bool> || std::same_as<T, uint64_t> || std::same_as<T, double> ||
    std::same_as<T, std::string> || std::same_as<T, std::filesystem::path> ||
    std::same_as<T, SharedText> || std::same_as<T, Attribute>;

Json write_leaf(bool value);
Json write_leaf(uint64_t value);            ///< 16 hex digits: many readers keep only 53 bits.
Json write_leaf(double value);              ///< A number, "nan", "inf" or "-inf".
Json write_leaf(const std::string& value);  ///< {"hex": "ff00"} unless it is UTF-8.
Json write_leaf(const std::filesystem::path& value);
Json write_leaf(const SharedText& value);
Json write_leaf(const Attribute& value);  ///< {"ints": [1, 2]}: the key is the type.
void read_leaf(const Json& json, const Path& path, bool& value);
void read_leaf(const Json& json, const Path& path, uint64_t& value);
void read_leaf(const Json& json, const Path& path, double& value);
void read_leaf(const Json& json, const Path& path, std::string& value);
void read_leaf(const Json& json, const Path& path, std::filesystem::path& value);
void read_leaf(const Json& json, const Path& path, SharedText& value);
void read_leaf(const Json& json, const Path& path, Attribute& value);

template <Leaf T>
struct Codec<T> {
  static Json write(const T& value) { return write_leaf(value); }
  static void read(const Json& json, const Path& path, T& value) { read_leaf(json, path, value); }
};

template <class T>
concept Integer = std::integral<T> && !Leaf<T>;

template <Integer T>
struct Codec<T> {
  static Json write(T value) { return static_cast<int64_t>(value); }
  static void read(const Json& json, const Path& path, T& value) {
    using Limits = std::numeric_limits<T>;
    value = static_cast<T>(read_integer(json, path, Limits::min(), Limits::max()));
  }
};

template <class T>
concept Enum = std::is_enum_v<T>;

template <Enum T>
struct Codec<T> {
  static Json write(T value) { return name_of(value); }
  static void read(const Json& json, const Path& path, T& value) {
    const auto* word = json.get_ptr<const std::string*>();
    const std::optional<T> found = word == nullptr ? std::nullopt : find_name<T>(*word);
    if (!found) reject(json, path, "one of " + join(all_names<T>(), ", "));
    value = *found;
  }
};

template <class T>
struct Codec<std::optional<T>> {
  static Json write(const std::optional<T>& value) { return value ? write_value(*value) : Json(); }
  static void read(const Json& json, const Path& path, std::optional<T>& value) {
    value.reset();
    if (!json.is_null()) read_value(json, path, value.emplace());
  }
};

template <class T>
struct Codec<std::vector<T>> {
  static Json write(const std::vector<T>& values) {
    Json json = Json::array();
    for (const auto& value : values) json.push_back(write_value<T>(value));
    return json;
  }
  static void read(const Json& json, const Path& path, std::vector<T>& values) {
    if (!json.is_array()) reject(json, path, "a list");
    values.clear();
    values.reserve(json.size());
    for (const Json& item : json) {
      T value{};
      read_value(item, {&path, {}, std::ssize(values)}, value);
      values.push_back(std::move(value));
    }
  }
};

/// An object; or a list of [key, value] if a key is not UTF-8, which an object's keys must be.
template <class T>
struct Codec<std::map<std::string, T>> {
  static Json write(const std::map<std::string, T>& values) {
    bool plain = true;
    for (const auto& entry : values) plain = plain && is_utf8(entry.first);
    Json json = plain ? Json::object() : Json::array();
    for (const auto& [key, value] : values) {
      if (plain) {
        json[key] = write_value(value);
      } else {
        json.push_back(Json::array({write_value(key), write_value(value)}));
      }
    }
    return json;
  }
  static void read(const Json& json, const Path& path, std::map<std::string, T>& values) {
    if (!json.is_structured()) reject(json, path, "an object");
    values.clear();
    for (auto item = json.begin(); item != json.end(); ++item) {
      if (json.is_object()) {
        read_value(*item, {&path, item.key()}, values[item.key()]);
        continue;
      }
      if (!item->is_array() || item->size() != 2) reject(json, path, "an object");
      std::string key;
      read_value(item->front(), path, key);
      read_value(item->back(), {&path, key}, values[key]);
    }
  }
};

struct FieldWriter {
  Json& object;

  template <class T>
  void operator()(const char* key, const T& value) const {
    object[key] = write_value(value);
  }
};

struct FieldReader {
  const Json& object;
  const Path& path;

  template <class T>
  void operator()(const char* key, T& value) const {
    const auto found = object.find(key);
    if (found != object.end()) read_value(*found, {&path, key}, value);
  }
};

/// Anything else is a struct with a list of fields.
template <class T>
struct Codec {
  static Json write(const T& value) {
    Json json = Json::object();
    // One list serves both directions, so it takes a mutable struct; FieldWriter only reads.
    fields(const_cast<T&>(value), FieldWriter{json});
    return json;
  }
  static void read(const Json& json, const Path& path, T& value) {
    if (!json.is_object()) reject(json, path, "an object");
    fields(value, FieldReader{json, path});
  }
};

}  // namespace json_fields

template <class T>
nlohmann::json to_json_value(const T& value) {
  return json_fields::write_value(value);
}

template <class T>
T from_json_value(const nlohmann::json& json) {
  T value{};
  json_fields::read_value(json, {}, value);
  return value;
}

}  // namespace firstdiff
