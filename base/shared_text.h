// A string that is held in memory once, however often it occurs.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace firstdiff {

/// Equal texts share their memory, which is freed when the last of them is destroyed.
class SharedText {
 public:
  SharedText() = default;
  // NOLINTBEGIN(google-explicit-constructor): it stands for a string.
  SharedText(const std::string& value);
  SharedText(const char* value) : SharedText(std::string(value)) {}
  operator const std::string&() const { return str(); }
  operator std::string_view() const { return str(); }
  // NOLINTEND(google-explicit-constructor)

  [[nodiscard]] const std::string& str() const;
  [[nodiscard]] bool empty() const { return !value_; }
  void clear() { value_.reset(); }

  bool operator==(const SharedText&) const = default;

 private:
  std::shared_ptr<const std::string> value_;  ///< Null if it is empty.
};

}  // namespace firstdiff
