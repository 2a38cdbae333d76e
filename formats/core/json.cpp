#include "formats/core/json.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/error.h"
#include "base/suggest.h"
#include "formats/core/limits.h"

namespace firstdiff {
namespace {

// Leaves out the "[json.exception.NAME] " with which nlohmann's messages start.
std::string_view json_error_text(const std::exception& error) {
  const std::string_view message = error.what();
  return message.substr(message.find(' ') + 1);
}

// Advice on the mistakes that the parser's message does not explain. It stopped after `read` bytes.
std::string_view json_syntax_hint(std::string_view contents, size_t read) {
  if (read == 0 || read > contents.size()) return "";
  const std::string_view before = contents.substr(0, read - 1);
  const std::string_view rest = contents.substr(read - 1);
  if (rest.starts_with("NaN") || rest.starts_with("Infinity")) {
    return R"(. Write "nan", "inf" or "-inf", with the quotes)";
  }
  const size_t last = before.find_last_not_of(" \t\r\n");
  if ((rest[0] == ']' || rest[0] == '}') && last != std::string_view::npos && before[last] == ',') {
    return ". Remove the comma after the last item";
  }
  return "";
}

}  // namespace

nlohmann::json parse_json_text(std::string_view source, std::string_view what) {
  check_json_limits(source, what, INT64_MAX);
  try {
    return nlohmann::json::parse(source);
  } catch (const nlohmann::json::exception& error) {
    fail_to_parse_json(what, error);
  }
}

void fail_to_parse_json(std::string_view what, const std::exception& error) {
  fail("{} is not valid JSON: {}", what, printable(json_error_text(error).substr(0, 200)));
}

std::string JsonPlace::path() const {
  if (parent == nullptr) return {};
  const std::string above = parent->path();
  if (index >= 0) return text("{}[{}]", above, index);
  return text("{}{}{}", above, above.empty() ? "" : ".", printable(key));
}

std::optional<double> json_number(const nlohmann::json& json) {
  if (json.is_number()) return json.get<double>();
  if (json == "nan") return NAN;
  if (json == "inf") return HUGE_VAL;
  if (json == "-inf") return -HUGE_VAL;
  return std::nullopt;
}

/// Fills the tree from the parser's events, because the tree alone shows neither duplicate keys nor
/// the order in which the keys were written.
class JsonNode::Document final : public nlohmann::json_sax<nlohmann::json> {
 public:
  using Json = nlohmann::json;
  using Members = std::vector<Json::object_t::value_type*>;

  Document(std::string_view contents, std::string name)
      : contents_(contents), name_(std::move(name)) {
    Json::sax_parse(contents, this, Json::input_format_t::json, /*strict=*/true,
                    /*ignore_comments=*/true);
  }

  [[nodiscard]] const Json& root() const { return root_; }
  [[nodiscard]] const Members& members(const Json& object) const {
    return members_.at(object.get_ptr<const Json::object_t*>());
  }
  [[noreturn]] void reject(const JsonPlace& place, const std::string& problem) const {
    fail("{}: {} {}", name_, place.parent != nullptr ? place.path() : "the top level", problem);
  }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*typed*/) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*count*/) override { return add(Json::object()); }
  bool start_array(size_t /*count*/) override { return add(Json::array()); }
  bool end_object() override { return end_array(); }
  bool end_array() override {
    open_.pop_back();
    return true;
  }

  bool key(std::string& name) override {
    auto& object = open_.back().value->get_ref<Json::object_t&>();
    const auto [member, is_new] = object.emplace(name, nullptr);
    if (!is_new)
      reject(open_.back().place, text("has the key \"{}\" twice; remove one", printable(name)));
    last_member_ = members_[&object].emplace_back(&*member);
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const Json::exception& error) override {
    fail("{} is not valid JSON: {}{}", name_, printable(json_error_text(error)),
         json_syntax_hint(contents_, position));
  }

 private:
  struct PlacedValue {
    Json* value;
    JsonPlace place;
  };

  PlacedValue next_value() {
    if (open_.empty()) return {&root_};
    const auto& [parent, place] = open_.back();
    if (parent->is_object()) return {&last_member_->second, {&place, last_member_->first}};
    return {&parent->emplace_back(), {&place, {}, std::ssize(*parent) - 1}};
  }

  bool add(Json value) {
    const PlacedValue next = next_value();
    if (value.is_structured()) open_.push_back(next);
    if (value.is_object()) members_.try_emplace(value.get_ptr<const Json::object_t*>());
    *next.value = std::move(value);
    return true;
  }

  std::string_view contents_;  ///< Valid only during the constructor.
  std::string name_;
  Json root_;
  std::unordered_map<const Json::object_t*, Members> members_;
  std::deque<PlacedValue> open_;  ///< The lists and objects that have not ended yet.
  Json::object_t::value_type* last_member_ = nullptr;
};

JsonNode JsonNode::parse(std::string_view contents, const std::string& what) {
  if (contents.empty()) fail("{} is empty", what);
  if (contents.starts_with("\xFF\xFE") || contents.starts_with("\xFE\xFF")) {
    fail("{} is in UTF-16; save it as UTF-8", what);
  }
  constexpr int64_t kMostValues = 8'000'000;
  check_json_limits(contents, what, kMostValues);
  const auto document = std::make_shared<Document>(contents, what);
  return {*document, document, document->root(), {}};
}

bool JsonNode::is_null() const { return value_->is_null(); }
bool JsonNode::is_boolean() const { return value_->is_boolean(); }
bool JsonNode::is_integer() const { return value_->is_number_integer(); }
bool JsonNode::is_string() const { return value_->is_string(); }
bool JsonNode::is_list() const { return value_->is_array(); }
bool JsonNode::is_object() const { return value_->is_object(); }
bool JsonNode::is_number() const { return json_number(*value_).has_value(); }

bool JsonNode::boolean() const {
  if (!is_boolean()) reject("must be true or false");
  return value_->get<bool>();
}

int64_t JsonNode::integer() const {
  if (!is_integer() || (value_->is_number_unsigned() && value_->get<uint64_t>() > INT64_MAX))
    reject("must be a whole number that fits int64");
  return value_->get<int64_t>();
}

uint64_t JsonNode::unsigned_integer() const {
  if (!is_integer() || number() < 0) reject("must be a whole number, 0 or more");
  return value_->get<uint64_t>();
}

double JsonNode::number() const {
  if (const std::optional<double> value = json_number(*value_)) return *value;
  reject("must be a number");
}

const std::string& JsonNode::string() const {
  if (!is_string()) reject("must be a string");
  return value_->get_ref<const std::string&>();
}

std::vector<int64_t> JsonNode::integers() const {
  std::vector<int64_t> values;
  for (const JsonNode& item : items()) values.push_back(item.integer());
  return values;
}

std::vector<double> JsonNode::numbers() const {
  std::vector<double> values;
  for (const JsonNode& item : items()) values.push_back(item.number());
  return values;
}

std::vector<JsonNode> JsonNode::items() const {
  if (!is_list()) reject("must be a list: [...]");
  const auto parent = std::make_shared<JsonNode>(*this);
  std::vector<JsonNode> nodes;
  nodes.reserve(value_->size());
  for (const nlohmann::json& item : *value_)
    nodes.push_back({*document_, parent, item, {&parent->place_, {}, std::ssize(nodes)}});
  return nodes;
}

std::vector<JsonNode> JsonNode::members() const {
  if (!is_object()) reject("must be an object: {...}");
  const auto parent = std::make_shared<JsonNode>(*this);
  std::vector<JsonNode> nodes;
  for (const auto* member : document_->members(*value_))
    nodes.push_back({*document_, parent, member->second, {&parent->place_, member->first}});
  return nodes;
}

std::optional<JsonNode> JsonNode::find(std::string_view key) const {
  if (!is_object()) reject("must be an object: {...}");
  const auto member = value_->find(key);
  if (member == value_->end()) return std::nullopt;
  const auto parent = std::make_shared<JsonNode>(*this);
  return JsonNode(*document_, parent, *member, {&parent->place_, member.key()});
}

JsonNode JsonNode::at(std::string_view key) const {
  if (std::optional<JsonNode> member = find(key)) return *std::move(member);
  reject(text("needs the key \"{}\"", key));
}

void JsonNode::allow_only(const std::vector<std::string>& keys) const {
  for (const JsonNode& member : members()) {
    if (std::ranges::find(keys, member.key()) == keys.end()) {
      reject(text("has the unknown key \"{}\"; {}", printable(member.key()),
                  suggest(member.key(), keys)));
    }
  }
}

void JsonNode::reject(const std::string& problem) const { document_->reject(place_, problem); }

}  // namespace firstdiff
