// A JSON value from a user's file. It knows its place there, so that every error can name it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace firstdiff {

/// Each accessor throws if the value is of another kind.
class JsonNode {
 public:
  /// Accepts a byte-order mark and comments, and refuses duplicate keys. `what` names the file.
  static JsonNode parse(std::string_view contents, const std::string& what);

  [[nodiscard]] bool is_null() const { return holds<std::nullptr_t>(); }
  [[nodiscard]] bool is_boolean() const { return holds<bool>(); }
  [[nodiscard]] bool is_integer() const { return holds<int64_t>() || holds<uint64_t>(); }
  [[nodiscard]] bool is_string() const { return holds<std::string>(); }
  [[nodiscard]] bool is_list() const { return holds<List>(); }
  [[nodiscard]] bool is_object() const { return holds<Object>(); }
  /// The strings "nan", "inf" and "-inf" count as numbers too.
  [[nodiscard]] bool is_number() const;

  [[nodiscard]] bool boolean() const;
  [[nodiscard]] int64_t integer() const;
  [[nodiscard]] uint64_t unsigned_integer() const;
  [[nodiscard]] double number() const;
  [[nodiscard]] const std::string& string() const;
  [[nodiscard]] std::vector<int64_t> integers() const;
  [[nodiscard]] std::vector<double> numbers() const;
  [[nodiscard]] const std::vector<JsonNode>& items() const;

  /// In the order that they were written.
  [[nodiscard]] const std::vector<JsonNode>& members() const;
  /// This value's name in the object that holds it.
  [[nodiscard]] const std::string& key() const { return key_; }
  /// Null if the key is absent.
  [[nodiscard]] const JsonNode* find(std::string_view key) const;
  [[nodiscard]] const JsonNode& at(std::string_view key) const;
  void allow_only(const std::vector<std::string>& keys) const;

  /// Throws "FILE: layers[2].op PROBLEM".
  [[noreturn]] void reject(const std::string& problem) const;

 private:
  struct List {};
  struct Object {};
  /// uint64_t holds only what int64_t cannot.
  using Value =
      std::variant<std::nullptr_t, bool, int64_t, uint64_t, double, std::string, List, Object>;
  class Reader;

  template <class Kind>
  [[nodiscard]] bool holds() const {
    return std::holds_alternative<Kind>(value_);
  }

  /// "layers[2].op"; empty for the top level.
  [[nodiscard]] std::string place() const;

  Value value_;
  std::vector<JsonNode> children_;
  std::string key_;
  int64_t index_ = -1;  ///< In a list.
  /// Only the place of the list or object that holds it. Paths are spelled out for errors alone.
  std::shared_ptr<const JsonNode> parent_;
  std::shared_ptr<const std::string> file_;
};

}  // namespace firstdiff
