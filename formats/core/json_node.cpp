#include "formats/core/json_node.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/suggest.h"
#include "formats/core/element.h"
#include "formats/core/limits.h"

namespace firstdiff {
namespace {

// For the slips that the parser's own words do not explain. It stopped after `read` bytes.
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

// Builds the tree from the parser's events, which unlike nlohmann's own tree show duplicate keys.
class JsonNode::Reader final : public nlohmann::json_sax<nlohmann::json> {
 public:
  Reader(std::string_view contents, const std::string& what)
      : contents_(contents), file_(std::make_shared<std::string>(what)) {}

  JsonNode take() { return std::move(root_); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override {
    return value > INT64_MAX ? add(value) : add(static_cast<int64_t>(value));
  }
  bool number_float(double value, const std::string& /*typed*/) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*count*/) override { return open(Object{}); }
  bool start_array(size_t /*count*/) override { return open(List{}); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    if (!open_.back().keys.insert(name).second) {
      open_.back().node.reject(text("has the key \"{}\" twice; remove one", printable(name)));
    }
    key_ = std::move(name);
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    const std::string_view message = error.what();  // "[json.exception.ID] words".
    fail("{} is not valid JSON: {}{}", *file_, printable(message.substr(message.find(']') + 2)),
         json_syntax_hint(contents_, position));
  }

 private:
  struct Open {
    JsonNode node;
    std::shared_ptr<const JsonNode> childless;
    std::set<std::string> keys;
  };

  JsonNode make(Value value) {
    JsonNode node;
    node.value_ = std::move(value);
    node.file_ = file_;
    if (open_.empty()) return node;
    const Open& parent = open_.back();
    node.parent_ = parent.childless;
    if (parent.node.is_list()) {
      node.index_ = std::ssize(parent.node.children_);
    } else {
      node.key_ = key_;
    }
    return node;
  }

  bool attach(JsonNode node) {
    (open_.empty() ? root_ : open_.back().node.children_.emplace_back()) = std::move(node);
    return true;
  }

  bool add(Value value) { return attach(make(std::move(value))); }

  bool open(Value value) {
    const JsonNode node = make(std::move(value));
    open_.push_back({node, std::make_shared<JsonNode>(node), {}});
    return true;
  }

  bool close() {
    JsonNode node = std::move(open_.back().node);
    open_.pop_back();
    return attach(std::move(node));
  }

  std::string_view contents_;
  std::shared_ptr<const std::string> file_;
  std::vector<Open> open_;
  std::string key_;
  JsonNode root_;
};

JsonNode JsonNode::parse(std::string_view contents, const std::string& what) {
  if (contents.empty()) fail("{} is empty", what);
  if (contents.starts_with("\xFF\xFE") || contents.starts_with("\xFE\xFF")) {
    fail("{} is in UTF-16; save it as UTF-8", what);
  }
  constexpr int64_t kMostValues = 8'000'000;
  check_json_limits(contents, what, kMostValues);
  Reader reader(contents, what);
  nlohmann::json::sax_parse(contents, &reader, nlohmann::json::input_format_t::json,
                            /*strict=*/true, /*ignore_comments=*/true);
  return reader.take();
}

bool JsonNode::is_number() const {
  if (is_string()) return string() == "nan" || string() == "inf" || string() == "-inf";
  return is_integer() || holds<double>();
}

bool JsonNode::boolean() const {
  if (!is_boolean()) reject("must be true or false");
  return std::get<bool>(value_);
}

int64_t JsonNode::integer() const {
  if (!holds<int64_t>()) reject("must be a whole number that fits int64");
  return std::get<int64_t>(value_);
}

uint64_t JsonNode::unsigned_integer() const {
  if (holds<uint64_t>()) return std::get<uint64_t>(value_);
  if (!is_integer() || integer() < 0) reject("must be a whole number, 0 or more");
  return static_cast<uint64_t>(integer());
}

double JsonNode::number() const {
  if (!is_number()) reject("must be a number");
  if (holds<double>()) return std::get<double>(value_);
  if (holds<int64_t>()) return static_cast<double>(integer());
  if (holds<uint64_t>()) return static_cast<double>(unsigned_integer());
  if (string() == "nan") return kNaN;
  return string() == "inf" ? kInfinity : -kInfinity;
}

const std::string& JsonNode::string() const {
  if (!is_string()) reject("must be a string");
  return std::get<std::string>(value_);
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

const std::vector<JsonNode>& JsonNode::items() const {
  if (!is_list()) reject("must be a list: [...]");
  return children_;
}

const std::vector<JsonNode>& JsonNode::members() const {
  if (!is_object()) reject("must be an object: {...}");
  return children_;
}

const JsonNode* JsonNode::find(std::string_view key) const {
  for (const JsonNode& member : members()) {
    if (member.key_ == key) return &member;
  }
  return nullptr;
}

const JsonNode& JsonNode::at(std::string_view key) const {
  const JsonNode* member = find(key);
  if (member == nullptr) reject(text("needs the key \"{}\"", key));
  return *member;
}

void JsonNode::allow_only(const std::vector<std::string>& keys) const {
  for (const JsonNode& member : members()) {
    if (std::find(keys.begin(), keys.end(), member.key_) == keys.end()) {
      reject(text("has the unknown key \"{}\"; {}", printable(member.key_),
                  suggest(member.key_, keys)));
    }
  }
}

std::string JsonNode::place() const {
  if (!parent_) return {};
  const std::string above = parent_->place();
  if (index_ >= 0) return text("{}[{}]", above, index_);
  return above.empty() ? key_ : text("{}.{}", above, key_);
}

void JsonNode::reject(const std::string& problem) const {
  fail("{}: {} {}", *file_, parent_ ? printable(place()) : "the top level", problem);
}

}  // namespace firstdiff
