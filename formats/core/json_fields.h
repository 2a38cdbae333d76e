// Strict conversion between plain structs and JSON. Slow to compile: include it from few files.
//
// A struct takes part by naming its fields once, in its own namespace. The names become the keys:
//
//   BOOST_DESCRIBE_STRUCT(Place, (), (output, position))
//
// A value of the wrong type or out of range is an error that names its field. A missing key keeps
// the default and an unknown key is ignored, so that a later version can add fields.
#pragma once

#include <boost/describe.hpp>
#include <boost/pfr/tuple_size.hpp>
#include <filesystem>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>

#include "base/enum_names.h"
#include "base/shared_text.h"
#include "base/utf8.h"
#include "formats/core/attributes.h"
#include "formats/core/json.h"
#include "formats/core/note.h"

namespace firstdiff {

/// How many fields a struct's description leaves out on purpose.
template <class T>
inline constexpr size_t kUnstoredFields = 0;

/// One pair of write() and read() for each kind of field.
class JsonFields {
 public:
  using Json = nlohmann::json;

  static Json write(bool value) { return value; }
  static void read(const Json& json, const JsonPlace& place, bool& value);

  /// As 16 hexadecimal digits, because many readers keep only 53 bits of a number.
  static Json write(uint64_t value);
  static void read(const Json& json, const JsonPlace& place, uint64_t& value);

  /// As a number, "nan", "inf" or "-inf".
  static Json write(double value);
  static void read(const Json& json, const JsonPlace& place, double& value);

  /// Bytes that are not UTF-8 become an object such as {"hex": "ff00"}.
  static Json write(const std::string& value);
  static void read(const Json& json, const JsonPlace& place, std::string& value);
  static Json write(const std::filesystem::path& value) { return write(value.native()); }
  static void read(const Json& json, const JsonPlace& place, std::filesystem::path& value);
  static Json write(const SharedText& value) { return write(value.str()); }
  static void read(const Json& json, const JsonPlace& place, SharedText& value);

  /// A remark as a string, and any other note as {"kind": ..., "detail": ...}.
  static Json write(const Note& value);
  static void read(const Json& json, const JsonPlace& place, Note& value);

  /// As an object whose one key names the type, such as {"ints": [1, 2]}.
  static Json write(const Attribute& value);
  static void read(const Json& json, const JsonPlace& place, Attribute& value);

  template <class T>
  static Json write(const std::optional<T>& value) {
    return value ? write(*value) : Json();
  }
  template <class T>
  static void read(const Json& json, const JsonPlace& place, std::optional<T>& value) {
    value.reset();
    if (!json.is_null()) read(json, place, value.emplace());
  }

  template <class T>
  static Json write(const std::vector<T>& values) {
    Json json = Json::array();
    for (const T& value : values) json.push_back(write(value));
    return json;
  }
  template <class T>
  static void read(const Json& json, const JsonPlace& place, std::vector<T>& values) {
    if (!json.is_array()) reject(json, place, "a list");
    values.clear();
    values.reserve(json.size());
    for (const Json& item : json) {
      const JsonPlace item_place{&place, {}, std::ssize(values)};
      read(item, item_place, values.emplace_back());
    }
  }

  /// As an object. Its keys must be UTF-8, so a map with any other becomes a list of [key, value].
  template <class T>
  static Json write(const std::map<std::string, T>& values) {
    bool plain = true;
    for (const auto& entry : values) plain = plain && is_utf8(entry.first);
    Json json = plain ? Json::object() : Json::array();
    for (const auto& [key, value] : values) {
      if (plain) {
        json[key] = write(value);
      } else {
        json.push_back(Json::array({write(key), write(value)}));
      }
    }
    return json;
  }
  template <class T>
  static void read(const Json& json, const JsonPlace& place, std::map<std::string, T>& values) {
    if (!json.is_structured()) reject(json, place, "an object");
    values.clear();
    for (auto item = json.begin(); item != json.end(); ++item) {
      if (json.is_object()) {
        read(*item, {&place, item.key()}, values[item.key()]);
        continue;
      }
      if (!item->is_array() || item->size() != 2) reject(json, place, "an object");
      std::string key;
      read(item->front(), place, key);
      read(item->back(), {&place, key}, values[key]);
    }
  }

  /// Any other type is an integer, an enum, which is written by name, or a struct.
  template <class T>
  static Json write(const T& value) {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<int64_t>(value);
    } else if constexpr (std::is_enum_v<T>) {
      return name_of(value);
    } else {
      Json json = Json::object();
      for_each_field(value, [&](const char* key, const auto& field) { json[key] = write(field); });
      return json;
    }
  }
  template <class T>
  static void read(const Json& json, const JsonPlace& place, T& value) {
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      value = static_cast<T>(read_integer(json, place, Limits::min(), Limits::max()));
    } else if constexpr (std::is_enum_v<T>) {
      const auto* word = json.get_ptr<const std::string*>();
      const std::optional<T> found = word == nullptr ? std::nullopt : find_name<T>(*word);
      if (!found) reject(json, place, "one of " + join(all_names<T>(), ", "));
      value = *found;
    } else {
      if (!json.is_object()) reject(json, place, "an object");
      for_each_field(value, [&](const char* key, auto& field) {
        const auto found = json.find(key);
        if (found != json.end()) read(*found, {&place, key}, field);
      });
    }
  }

 private:
  /// Calls visit(name, field) for each described field.
  template <class T, class Visit>
  static void for_each_field(T& value, const Visit& visit) {
    using Struct = std::remove_const_t<T>;
    using Members = boost::describe::describe_members<Struct, boost::describe::mod_public>;
    static_assert(boost::mp11::mp_size<Members>() + kUnstoredFields<Struct> ==
                      boost::pfr::tuple_size_v<Struct>,
                  "a field is missing from the struct's BOOST_DESCRIBE_STRUCT");
    boost::mp11::mp_for_each<Members>(
        [&](auto member) { visit(member.name, value.*member.pointer); });
  }

  [[noreturn]] static void reject(const Json& found, const JsonPlace& place,
                                  std::string_view expected);
  static int64_t read_integer(const Json& json, const JsonPlace& place, int64_t lowest,
                              int64_t highest);
};

template <class T>
nlohmann::json to_json_value(const T& value) {
  return JsonFields::write(value);
}

template <class T>
T from_json_value(const nlohmann::json& json) {
  T value{};
  JsonFields::read(json, {}, value);
  return value;
}

}  // namespace firstdiff
