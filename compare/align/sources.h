// Whether two runs start from the same inputs, weights, constants and random numbers.
#pragma once

#include <map>

#include "compare/align/run.h"
#include "compare/result/alignment.h"

namespace firstdiff::align {

/// Whether `a` and `b`, which have different dtypes, could be roundings of one number.
bool are_roundings(double a, DType a_dtype, double b, DType b_dtype);

/// A few roundings of float32, as in a table that each program has computed before its recording.
constexpr double kSlightChange = 0x1p-21;

class Sources {
 public:
  struct Change {
    bool is_known = true;  ///< False if a bundle lacks the values that would tell.
    double size = 0;       ///< The largest difference over the largest value, or 0 if they agree.
    std::string how;
  };

  explicit Sources(const Runs& runs);

  /// Compares two sources element by element. Either may be a rounding of the other.
  const Change& change(const Both<TensorId>& sources);

  /// kModule for a number in the program.
  [[nodiscard]] Cause cause(const Both<TensorId>& sources) const;
  SourceDifference described(const Both<TensorId>& sources);

  /// The other side's source of the same name, or kNoTensor.
  [[nodiscard]] TensorId namesake(size_t side, TensorId source) const;

  /// As change(), for sources that the two programs may have first read in different layouts.
  bool differ_in_any_layout(const Both<TensorId>& sources);

  /// Whether the two writes are weights of one name that differ by more than kSlightChange.
  bool is_other_weight(const Both<TensorId>& writes);

 private:
  bool differ_in_memory(const Both<TensorId>& sources);

  const Runs& runs_;
  Both<std::map<std::string_view, TensorId>> by_name_;
  std::map<Both<TensorId>, Change> changes_;
  std::map<Both<TensorId>, bool> differ_in_memory_;
};

}  // namespace firstdiff::align
