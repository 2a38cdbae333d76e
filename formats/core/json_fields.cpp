#include "formats/core/json_fields.h"

#include <array>
#include <charconv>
#include <cmath>

#include "formats/core/limits.h"

namespace firstdiff {
namespace {

// In the order of Attribute's alternatives.
constexpr std::array kAttributeKinds{"int", "float", "string", "ints", "floats"};
static_assert(kAttributeKinds.size() == std::variant_size_v<Attribute>);

std::string json_path_text(const json_fields::Path& last) {
  std::string result;
  for (const auto* step = &last; step->parent != nullptr; step = step->parent) {
    result.insert(0, step->index >= 0 ? text("[{}]", step->index) : "." + printable(step->key));
  }
  return result.starts_with('.') ? result.substr(1) : result;
}

std::string json_excerpt(const nlohmann::json& json) {
  constexpr size_t kLongest = 60;
  if (json.is_structured()) return json.is_array() ? "a list" : "an object";
  const std::string whole = json.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
  return whole.size() <= kLongest ? whole : whole.substr(0, kLongest) + "...";
}

template <class Unsigned>
bool parse_hex_digits(std::string_view digits, Unsigned& value) {
  const char* end = digits.data() + digits.size();
  const auto result = std::from_chars(digits.data(), end, value, 16);
  return result.ec == std::errc() && result.ptr == end;
}

template <size_t kIndex = 0>
bool read_attribute_kind(const nlohmann::json& json, const json_fields::Path& path,
                         Attribute& value) {
  if constexpr (kIndex == kAttributeKinds.size()) {
    return false;
  } else {
    if (path.key != kAttributeKinds[kIndex]) {
      return read_attribute_kind<kIndex + 1>(json, path, value);
    }
    json_fields::read_value(json, path, value.emplace<kIndex>());
    return true;
  }
}

[[noreturn]] void fail_to_parse(std::string_view what, const nlohmann::json::exception& error) {
  const std::string_view message = error.what();  // Starts with "[json.exception.NAME] ".
  fail("{} is not valid JSON: {}", what, printable(message.substr(message.find(' ') + 1, 200)));
}

}  // namespace

nlohmann::json parse_json_text(std::string_view source, std::string_view what) {
  check_json_limits(source, what, INT64_MAX);
  try {
    return nlohmann::json::parse(source);
  } catch (const nlohmann::json::exception& error) {
    fail_to_parse(what, error);
  }
}

nlohmann::json parse_json_stream(std::istream& source, std::string_view what,
                                 const nlohmann::json::parser_callback_t& keep) {
  try {
    return nlohmann::json::parse(source, keep);
  } catch (const nlohmann::json::exception& error) {
    fail_to_parse(what, error);
  }
}

namespace json_fields {

void reject(const Json& found, const Path& path, std::string_view expected) {
  const std::string where =
      path.parent == nullptr ? "the document" : text("field '{}'", json_path_text(path));
  fail("{} should be {}, but is {}", where, expected, json_excerpt(found));
}

int64_t read_integer(const Json& json, const Path& path, int64_t lowest, int64_t highest) {
  if (!json.is_number_integer()) reject(json, path, "an integer");
  const auto value = json.get<int64_t>();
  const bool wrapped = json.is_number_unsigned() && value < 0;
  if (wrapped || value < lowest || value > highest) {
    reject(json, path, text("an integer from {} to {}", lowest, highest));
  }
  return value;
}

Json write_leaf(bool value) { return value; }

void read_leaf(const Json& json, const Path& path, bool& value) {
  if (!json.is_boolean()) reject(json, path, "true or false");
  value = json.get<bool>();
}

Json write_leaf(uint64_t value) { return text("{:016x}", value); }

void read_leaf(const Json& json, const Path& path, uint64_t& value) {
  const auto* digits = json.get_ptr<const std::string*>();
  if (digits == nullptr || !parse_hex_digits(*digits, value)) {
    reject(json, path, "a string of up to 16 hexadecimal digits");
  }
}

Json write_leaf(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  return value;
}

void read_leaf(const Json& json, const Path& path, double& value) {
  using Limits = std::numeric_limits<double>;
  if (json.is_number()) {
    value = json.get<double>();
  } else if (json == "nan") {
    value = Limits::quiet_NaN();
  } else if (json == "inf" || json == "-inf") {
    value = json == "inf" ? Limits::infinity() : -Limits::infinity();
  } else {
    reject(json, path, R"(a number, "nan", "inf" or "-inf")");
  }
}

Json write_leaf(const std::string& value) {
  if (is_utf8(value)) return value;
  std::string digits;
  for (const char byte : value) digits += text("{:02x}", static_cast<uint8_t>(byte));
  return Json::object({{"hex", digits}});
}

void read_leaf(const Json& json, const Path& path, std::string& value) {
  if (json.is_string()) {
    value = json.get<std::string>();
    return;
  }
  const auto hex = json.find("hex");
  if (hex == json.end() || !hex->is_string()) reject(json, path, "a string");
  const std::string_view digits = hex->get_ref<const std::string&>();
  value.clear();
  for (size_t i = 0; i < digits.size(); i += 2) {
    uint8_t byte = 0;
    if (i + 1 == digits.size() || !parse_hex_digits(digits.substr(i, 2), byte)) {
      reject(*hex, {&path, "hex"}, "pairs of hexadecimal digits");
    }
    value += static_cast<char>(byte);
  }
}

Json write_leaf(const std::filesystem::path& value) { return write_leaf(value.native()); }

void read_leaf(const Json& json, const Path& path, std::filesystem::path& value) {
  std::string name;
  read_leaf(json, path, name);
  value = name;
}

Json write_leaf(const SharedText& value) { return write_leaf(value.str()); }

void read_leaf(const Json& json, const Path& path, SharedText& value) {
  std::string plain;
  read_leaf(json, path, plain);
  value = plain;
}

Json write_leaf(const Attribute& value) {
  Json json = Json::object();
  json[kAttributeKinds.at(value.index())] =
      std::visit([](const auto& held) { return write_value(held); }, value);
  return json;
}

void read_leaf(const Json& json, const Path& path, Attribute& value) {
  if (!json.is_object() || json.size() != 1 ||
      !read_attribute_kind(json.front(), {&path, json.begin().key()}, value)) {
    reject(json, path, "an object with one key: int, float, string, ints or floats");
  }
}

}  // namespace json_fields
}  // namespace firstdiff
