// Which NaNs and infinities a tensor holds, and which of them are news. Also compiled as GPU code.
#pragma once

#include <cstdint>

#include "formats/core/dtype.h"

namespace firstdiff {

/// A set of the bits below. python/firstdiff/core/library.py has the same numbers.
using ValueKinds = uint32_t;
constexpr ValueKinds kHasNan = 1;
constexpr ValueKinds kHasPlusInfinity = 2;
constexpr ValueKinds kHasMinusInfinity = 4;
/// A finite number so far below zero that it stands for -inf, as in an attention mask.
constexpr ValueKinds kHasMaskValue = 8;
constexpr int kValueKindCount = 4;
constexpr ValueKinds kHasInfinity = kHasPlusInfinity | kHasMinusInfinity;
constexpr ValueKinds kHasNonfinite = kHasNan | kHasInfinity;

/// The largest bit patterns of either sign among floats. Each float is moved to the top of 32 bits,
/// where its pattern grows with its magnitude, and NaNs lie above the infinity.
struct Peaks {
  int32_t positive = 0;
  uint32_t negative = 0;
  bool has_minus_zero = false;  ///< Only among floats of one byte, where it may be the NaN.

  constexpr void add(uint32_t top) {
    positive = static_cast<int32_t>(top) > positive ? static_cast<int32_t>(top) : positive;
    negative = top > negative ? top : negative;
  }

  constexpr void add_bytes(uint32_t four) {
    for (unsigned shift = 0; shift < 32; shift += 8) {
      const uint32_t top = four << shift & 0xFF000000U;
      add(top);
      has_minus_zero |= top == 0x80000000U;
    }
  }

  /// Adds the floats of `bytes` bytes each that make up a word.
  constexpr void add_word(uint64_t word, int64_t bytes) {
    const auto high = static_cast<uint32_t>(word >> 32U);
    const auto low = static_cast<uint32_t>(word);
    if (bytes == 8) return add(high | (low != 0 ? 1U : 0U));
    if (bytes == 1) {
      add_bytes(high);
      return add_bytes(low);
    }
    const uint32_t top = bytes == 4 ? ~0U : 0xFFFF0000U;
    add(high & top);
    add(low & top);
    if (bytes == 4) return;
    add(high << 16U);
    add(low << 16U);
  }

  /// A NaN hides the infinity of its sign.
  [[nodiscard]] constexpr ValueKinds kinds(DType dtype) const {
    if (!is_float(dtype)) return 0;
    if (dtype == DType::kFloat8E8M0) return negative == 0xFF000000U ? kHasNan : 0;
    if (dtype == DType::kFloat8E4M3)
      return positive == 0x7F000000 || negative == 0xFF000000U ? kHasNan : 0;
    if (has_trait<&DTypeTraits::special, SpecialCodes::kMinusZero>(dtype))
      return has_minus_zero ? kHasNan : 0;
    // The patterns of the infinity, and of 1e9 or else the largest finite number.
    const bool is_double = dtype == DType::kFloat64;
    // E5M2 is the upper byte of a float16.
    const bool is_float16 = dtype == DType::kFloat16 || dtype == DType::kFloat8E5M2;
    const uint32_t infinity = is_double ? 0x7FF00000 : (is_float16 ? 0x7C000000 : 0x7F800000);
    const uint32_t mask = is_double ? 0x41CDCD65 : (is_float16 ? 0x7BFF0000 : 0x4E6E0000);
    const auto above = static_cast<uint32_t>(positive);
    const uint32_t below = negative >> 31U == 0 ? 0 : negative & 0x7FFFFFFFU;
    return (above > infinity || below > infinity ? kHasNan : 0) |
           (above == infinity ? kHasPlusInfinity : 0) |
           (below == infinity ? kHasMinusInfinity : 0) |
           (below >= mask && below < infinity ? kHasMaskValue : 0);
  }
};

/// What is worth reporting of the kinds that an operator `made`, given those that its operands and
/// arguments `had`. A NaN that came from outside is news at the first operator that `spreads` it.
constexpr ValueKinds new_kinds(ValueKinds made, ValueKinds had, bool spreads) {
  if ((made & kHasNan) != 0) return (had & kHasNan) == 0 || spreads ? kHasNan : 0;
  if ((had & kHasNonfinite) != 0) return 0;
  return made & ((had & kHasMaskValue) != 0 ? kHasPlusInfinity : kHasInfinity);
}

}  // namespace firstdiff
