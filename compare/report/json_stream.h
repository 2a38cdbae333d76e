// Writing a JSON report member by member. As one document, a long recording's would take three
// times the memory of the recording itself.
#pragma once

#include <ostream>
#include <utility>

#include "compare/report/json_parts.h"

namespace firstdiff {

/// Writes the bytes that dumped() gives for an object with the same members.
class JsonStream {
 public:
  explicit JsonStream(std::ostream& stream) : stream_(stream) {}

  /// Writes all members of the object, in their order.
  void members(const Object& object) {
    for (const auto& member : object.items()) {
      start(member.key());
      write(member.value(), "\n  ");
    }
  }

  /// A list of row(0) to row(count - 1), of which only one is held at a time.
  template <class Row>
  void list(const std::string& key, size_t count, const Row& row) {
    start(key);
    stream_ << '[';
    for (size_t i = 0; i < count && stream_; ++i) {
      stream_ << (i == 0 ? "\n    " : ",\n    ");
      write(row(i), "\n    ");
    }
    stream_ << (count == 0 ? "]" : "\n  ]");
  }

  /// At least one member must have been written.
  void finish() { stream_ << "\n}\n"; }

 private:
  void start(const std::string& key) {
    stream_ << (std::exchange(started_, true) ? ",\n  \"" : "{\n  \"") << key << "\": ";
  }

  void write(const Object& value, std::string_view line_break) {
    std::string lines = dumped(value);
    lines.pop_back();
    std::string indented;
    for (const char letter : lines) letter == '\n' ? indented += line_break : indented += letter;
    stream_ << indented;
  }

  std::ostream& stream_;
  bool started_ = false;
};

}  // namespace firstdiff
