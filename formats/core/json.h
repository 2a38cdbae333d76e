// Parsing JSON into nlohmann's tree, and naming the place of a value in errors.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace firstdiff {

/// Parses text that a program wrote, after checking its depth. `what` names it in errors.
nlohmann::json parse_json_text(std::string_view source, std::string_view what);

/// Turns an exception of nlohmann's parser into an Error.
[[noreturn]] void fail_to_parse_json(std::string_view what, const std::exception& error);

/// Where a value lies in its document. It is turned into text only for an error.
struct JsonPlace {
  const JsonPlace* parent = nullptr;  ///< Null at the top level.
  std::string_view key;
  int64_t index = -1;  ///< The position in a list, or -1 in an object.

  /// "layers[2].op"; empty at the top level.
  [[nodiscard]] std::string path() const;
};

/// A view of one value of a user's file, which keeps the parsed file alive. Each accessor throws an
/// Error with the file and the place if the value is of another kind.
class JsonNode {
 public:
  /// Accepts a byte-order mark and comments, and refuses duplicate keys. `what` names the file.
  static JsonNode parse(std::string_view contents, const std::string& what);

  [[nodiscard]] bool is_null() const;
  [[nodiscard]] bool is_boolean() const;
  [[nodiscard]] bool is_integer() const;
  [[nodiscard]] bool is_string() const;
  [[nodiscard]] bool is_list() const;
  [[nodiscard]] bool is_object() const;
  /// The strings "nan", "inf" and "-inf" count as numbers too.
  [[nodiscard]] bool is_number() const;

  [[nodiscard]] bool boolean() const;
  [[nodiscard]] int64_t integer() const;
  [[nodiscard]] uint64_t unsigned_integer() const;
  [[nodiscard]] double number() const;
  [[nodiscard]] const std::string& string() const;
  [[nodiscard]] std::vector<int64_t> integers() const;
  [[nodiscard]] std::vector<double> numbers() const;
  [[nodiscard]] std::vector<JsonNode> items() const;

  /// An object's values, in the order in which they were written.
  [[nodiscard]] std::vector<JsonNode> members() const;
  /// This value's name in the object that holds it.
  [[nodiscard]] std::string key() const { return std::string(place_.key); }
  [[nodiscard]] std::optional<JsonNode> find(std::string_view key) const;
  [[nodiscard]] JsonNode at(std::string_view key) const;
  void allow_only(const std::vector<std::string>& keys) const;

  /// Throws "FILE: layers[2].op PROBLEM".
  [[noreturn]] void reject(const std::string& problem) const;

 private:
  class Document;

  JsonNode(const Document& document, std::shared_ptr<const void> owner, const nlohmann::json& value,
           JsonPlace place)
      : document_(&document), owner_(std::move(owner)), value_(&value), place_(place) {}

  const Document* document_;
  /// The parent, to whose place `place_` points. At the top level it is the document.
  std::shared_ptr<const void> owner_;
  const nlohmann::json* value_;
  JsonPlace place_;
};

/// The value of a number, or of one of the strings "nan", "inf" and "-inf".
std::optional<double> json_number(const nlohmann::json& json);

}  // namespace firstdiff
