// What an op's float64 reference reads and returns. Also compiled as GPU code.
#pragma once

#include <array>

#include "kernels/core/operand.h"
#include "kernels/reference/arithmetic.h"

namespace firstdiff {

/// Results that are right although they are not near the reference.
enum class Leeway : int32_t {
  kNone,
  kNonfinite,    ///< An honest intermediate may overflow, or a NaN nearby may spread.
  kDoubtful,     ///< A non-finite result can be neither accepted nor refused.
  kDisputed,     ///< Nor can a finite one that nothing explains (Acceptance::concedes).
  kUnspecified,  ///< Libraries differ by design: the maximum with NaN, a cast out of range.
  kInvalid,      ///< The operands break the op's rules, so there is nothing to judge by.
};

/// The referee's result for one element.
struct Estimate {
  double value = 0;
  double slack = 0;     ///< The allowed error before the result is rounded to its dtype.
  int64_t integer = 0;  ///< Stands in for `value` if the output is an integer or a bool.
  Leeway leeway = Leeway::kNone;
  double rounding = 0;   ///< The part of the slack that is a sure bound and no multiple of a noise.
  bool bitwise = false;  ///< A float must have the bits in `integer`, even a zero or a NaN.

  /// Allows for an intermediate result that is rounded to the output's dtype.
  void allow_rounding(double error) {
    slack += error;
    rounding += error;
  }
};

inline Estimate exact_integer(int64_t value) { return {static_cast<double>(value), 0, value}; }
inline Estimate truth(bool value) { return exact_integer(value ? 1 : 0); }

inline Estimate unspecified(Estimate estimate, bool condition = true) {
  if (condition) estimate.leeway = Leeway::kUnspecified;
  return estimate;
}

/// A copy of one element, of any dtype.
inline Estimate copy_of(const Operand& operand, int64_t offset) {
  const uint64_t bits = operand.bits(offset);
  return {decode(operand.dtype, bits), 0,
          is_float(operand.dtype) ? 0 : decode_integer(operand.dtype, bits)};
}

/// Compares two elements of one dtype exactly, also beyond 2^53.
inline bool is_less(DType dtype, const Estimate& a, const Estimate& b) {
  if (is_float(dtype)) return a.value < b.value;
  if (dtype != DType::kUInt64) return a.integer < b.integer;
  return static_cast<uint64_t>(a.integer) < static_cast<uint64_t>(b.integer);
}

/// Ops whose elements share work (a row's maximum, say) do it in stages before the outputs. A
/// stage fills a table of rows, which later stages and the outputs read.
constexpr int kRowWidth = 4;
using Row = std::array<double, kRowWidth>;

struct Context {
  const Operand* operands = nullptr;  ///< The inputs, then the outputs, then the stages' tables.
  int32_t inputs = 0;
  int32_t outputs = 0;
  int32_t output = 0;  ///< The one that is being computed or judged.
  /// The outputs hold the values under test. Where several results are right, as with ties, the
  /// reference looks at them and picks the one that was chosen.
  bool judging = false;
  Arithmetic arithmetic;

  [[nodiscard]] bool has(int i) const { return i < inputs && operands[i].present(); }
  [[nodiscard]] const Operand& input(int i) const { return operands[i]; }
  [[nodiscard]] const Operand& result() const { return operands[inputs + output]; }

  /// Input i, broadcast to a position of the result.
  [[nodiscard]] Estimate broadcast(int i, int64_t position) const {
    return copy_of(input(i), input(i).broadcast(result(), position));
  }

  [[nodiscard]] Estimate under_test(int64_t position) const {
    return copy_of(result(), result().at(position));
  }

  [[nodiscard]] double table(int stage, int64_t row, int column) const {
    const Operand& rows = operands[inputs + outputs + stage];
#ifndef __CUDA_ARCH__
    if (rows.source == nullptr) return static_cast<const Row*>(rows.data)[row - rows.begin][column];
#endif
    return rows.real((row - rows.begin) * kRowWidth + column);
  }
};

template <class Reference>
concept Staged = requires {
  Reference::kStages;
};

/// An op whose tables may be too large to hold has line_length(context): its output is lines of
/// that many elements, and each line reads only its own equal share of each table.
template <class Reference>
concept Lined = requires {
  &Reference::line_length;
};

}  // namespace firstdiff
