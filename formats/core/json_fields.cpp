#include "formats/core/json_fields.h"

#include <array>
#include <boost/algorithm/hex.hpp>
#include <boost/mp11/algorithm.hpp>
#include <charconv>
#include <cmath>

namespace firstdiff {
namespace {

// In the order of Attribute's alternatives.
constexpr std::array kAttributeKinds{"int", "float", "string", "ints", "floats"};
static_assert(kAttributeKinds.size() == std::variant_size_v<Attribute>);

std::string json_excerpt(const nlohmann::json& json) {
  constexpr size_t kLongest = 60;
  if (json.is_structured()) return json.is_array() ? "a list" : "an object";
  const std::string whole = json.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
  return whole.size() <= kLongest ? whole : whole.substr(0, kLongest) + "...";
}

}  // namespace

void JsonFields::reject(const Json& found, const JsonPlace& place, std::string_view expected) {
  const std::string where =
      place.parent == nullptr ? "the document" : text("field '{}'", place.path());
  fail("{} should be {}, but is {}", where, expected, json_excerpt(found));
}

int64_t JsonFields::read_integer(const Json& json, const JsonPlace& place, int64_t lowest,
                                 int64_t highest) {
  if (!json.is_number_integer()) reject(json, place, "an integer");
  const auto value = json.get<int64_t>();
  const bool wrapped = json.is_number_unsigned() && value < 0;
  if (wrapped || value < lowest || value > highest) {
    reject(json, place, text("an integer from {} to {}", lowest, highest));
  }
  return value;
}

void JsonFields::read(const Json& json, const JsonPlace& place, bool& value) {
  if (!json.is_boolean()) reject(json, place, "true or false");
  value = json.get<bool>();
}

nlohmann::json JsonFields::write(uint64_t value) { return text("{:016x}", value); }

void JsonFields::read(const Json& json, const JsonPlace& place, uint64_t& value) {
  if (const auto* digits = json.get_ptr<const std::string*>()) {
    const char* end = digits->data() + digits->size();
    const auto result = std::from_chars(digits->data(), end, value, 16);
    if (result.ec == std::errc() && result.ptr == end) return;
  }
  reject(json, place, "a string of up to 16 hexadecimal digits");
}

nlohmann::json JsonFields::write(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  return value;
}

void JsonFields::read(const Json& json, const JsonPlace& place, double& value) {
  const std::optional<double> number = json_number(json);
  if (!number) reject(json, place, R"(a number, "nan", "inf" or "-inf")");
  value = *number;
}

nlohmann::json JsonFields::write(const std::string& value) {
  if (is_utf8(value)) return value;
  return Json::object({{"hex", boost::algorithm::hex_lower(value)}});
}

void JsonFields::read(const Json& json, const JsonPlace& place, std::string& value) {
  if (json.is_string()) {
    value = json.get<std::string>();
    return;
  }
  const auto hex = json.find("hex");
  if (hex == json.end() || !hex->is_string()) reject(json, place, "a string");
  try {
    value = boost::algorithm::unhex(hex->get<std::string>());
  } catch (const boost::algorithm::hex_decode_error&) {
    reject(*hex, {&place, "hex"}, "pairs of hexadecimal digits");
  }
}

void JsonFields::read(const Json& json, const JsonPlace& place, std::filesystem::path& value) {
  std::string name;
  read(json, place, name);
  value = name;
}

void JsonFields::read(const Json& json, const JsonPlace& place, SharedText& value) {
  std::string plain;
  read(json, place, plain);
  value = plain;
}

nlohmann::json JsonFields::write(const Attribute& value) {
  Json json = Json::object();
  json[kAttributeKinds.at(value.index())] =
      std::visit([](const auto& held) { return write(held); }, value);
  return json;
}

void JsonFields::read(const Json& json, const JsonPlace& place, Attribute& value) {
  const std::string key = json.is_object() && json.size() == 1 ? json.begin().key() : "";
  const size_t kind = std::ranges::find(kAttributeKinds, key) - kAttributeKinds.begin();
  if (kind == kAttributeKinds.size())
    reject(json, place, "an object with one key: int, float, string, ints or floats");
  boost::mp11::mp_with_index<kAttributeKinds.size()>(kind, [&](auto index) {
    read(json.front(), {&place, key}, value.emplace<decltype(index)::value>());
  });
}

nlohmann::json JsonFields::write(const Note& value) {
  if (value.kind == NoteKind::kRemark) return write(value.detail);
  return {{"kind", name_of(value.kind)}, {"detail", write(value.detail)}};
}

void JsonFields::read(const Json& json, const JsonPlace& place, Note& value) {
  if (!json.contains("kind")) return read(json, place, value.detail);
  read(json["kind"], {&place, "kind"}, value.kind);
  read(json.value("detail", Json()), {&place, "detail"}, value.detail);
}

}  // namespace firstdiff
