// A layer's operands and attributes, as its shape rule reads and checks them.
#pragma once

#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "formats/core/graph.h"
#include "kernels/core/views.h"

namespace firstdiff {

/// Every failed check throws an Error that names the layer and its operands.
class Signature {
 public:
  static constexpr int kAnyNumber = 1 << 30;

  /// The views need no data.
  Signature(const Layer& layer, std::vector<View> inputs);

  [[nodiscard]] const std::string& op() const { return layer_->op; }

  /// The first `required` must be present; with kAnyNumber, all must.
  void expect_inputs(int required, int most) const;
  [[nodiscard]] int input_count() const { return static_cast<int>(inputs_.size()); }
  [[nodiscard]] bool has_input(int i) const;
  [[nodiscard]] const View& input(int i) const { return inputs_.at(static_cast<size_t>(i)); }
  [[nodiscard]] Shape shape(int i) const { return shape_of(input(i)); }
  [[nodiscard]] int rank(int i) const { return input(i).rank; }

  /// The dtype that the inputs [first, end) share.
  [[nodiscard]] DType dtype(int first = 0, int end = kAnyNumber) const;
  [[nodiscard]] DType float_dtype(int first = 0, int end = kAnyNumber) const;

  [[nodiscard]] Shape broadcast(const Shape& a, const Shape& b) const;
  [[nodiscard]] Shape broadcast_inputs() const;

  /// Brings an axis that may count from the end into [0, rank).
  [[nodiscard]] int32_t axis(int64_t value, int rank) const;

  // Attributes. Without a fallback the attribute is required.
  [[nodiscard]] bool has(const std::string& name);
  int64_t integer(const std::string& name, std::optional<int64_t> fallback = {});
  bool flag(const std::string& name, bool fallback = false);
  double real(const std::string& name, std::optional<double> fallback = {});
  std::string word(const std::string& name);
  Shape integers(const std::string& name);
  /// Reads `count` numbers in [least, 2^31]. A single number is repeated.
  Shape integers(const std::string& name, size_t count, int64_t least,
                 std::optional<int64_t> fallback = {});
  std::vector<double> reals(const std::string& name);

  /// An enum whose values are in the order of `words`. The first is the default.
  template <class Enum>
  Enum choice(const std::string& name, std::initializer_list<const char*> words) {
    return static_cast<Enum>(choice_index(name, words));
  }

  /// Rejects any attribute that was never asked for.
  void finish() const;

  template <class... Args>
  [[noreturn]] void reject(fmt::format_string<const Args&...> pattern,
                           const Args&... arguments) const {
    reject_with(format_arguments(pattern_text(pattern), fmt::make_format_args(arguments...)));
  }

 private:
  [[noreturn]] void reject_with(const std::string& reason) const;
  const Attribute& required(const std::string& name);
  int choice_index(const std::string& name, std::initializer_list<const char*> words);

  const Layer* layer_;
  std::vector<View> inputs_;
  std::set<std::string> known_;
};

}  // namespace firstdiff
