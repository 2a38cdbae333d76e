// What an op's float64 reference reads and returns. Also compiled as GPU code.
#pragma once

#include <array>

#include "kernels/core/operand.h"
#include "kernels/reference/arithmetic.h"

namespace firstdiff {

/// Why a result need not be near the reference. Each value exempts more than those before it.
enum class Exemption : int32_t {
  kNone,
  kNonfinite,    ///< A correct intermediate may overflow, or a NaN nearby may spread.
  kDoubtful,     ///< A non-finite result can be neither accepted nor refused.
  kDisputed,     ///< That holds for a finite result too (Acceptance::skips_disputed).
  kUnspecified,  ///< Libraries differ by design: the maximum with NaN, a cast out of range.
  kInvalid,      ///< The operands break the op's rules, so there is nothing to judge by.
};

/// The referee's result for one element.
struct Estimate {
  double value = 0;
  double slack = 0;     ///< The allowed error before the result is rounded to its dtype.
  int64_t integer = 0;  ///< Stands in for `value` if the output is an integer or a bool.
  Exemption exemption = Exemption::kNone;
  double rounding = 0;   ///< The part of the slack that is a worst case, and not statistical.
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
  if (condition) estimate.exemption = Exemption::kUnspecified;
  return estimate;
}

/// Lets any non-finite result pass if a number of this size is itself not finite in the arithmetic.
inline Exemption overflow_exemption(const Arithmetic& arithmetic, double size) {
  return size <= arithmetic.compute.largest() ? Exemption::kNone : Exemption::kNonfinite;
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
  /// Whether the outputs hold values under test. Where several results are right, as with ties, the
  /// reference then picks the one that the output holds.
  bool judging = false;
  Arithmetic arithmetic;

  [[nodiscard]] bool has(int i) const { return i < inputs && operands[i].present(); }
  [[nodiscard]] const Operand& input(int i) const { return operands[i]; }
  [[nodiscard]] const Operand& result() const { return operands[inputs + output]; }

  /// The value of input i at a row-major position.
  [[nodiscard]] double value(int i, int64_t position) const {
    return input(i).real(input(i).at(position));
  }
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
  [[nodiscard]] Row row(int stage, int64_t row) const {
    return {table(stage, row, 0), table(stage, row, 1), table(stage, row, 2), table(stage, row, 3)};
  }
};

template <class Reference>
concept Staged = requires {
  Reference::kStages;
};

/// An op whose tables may be too large to hold has line_length(context): its output is lines of
/// that many elements, and each line reads only its own equal share of each table.
template <class Reference>
concept SplitsIntoLines = requires {
  &Reference::line_length;
};

}  // namespace firstdiff
