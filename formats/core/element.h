// Reading, rounding and writing single elements of any dtype. Also compiled as GPU code: only
// basic IEEE operations are used, so every CPU and GPU gives the same bits.
#pragma once

#include <cstdint>

#include "formats/core/dtype.h"

namespace firstdiff {

constexpr double kInfinity = __builtin_huge_val();
constexpr double kNaN = __builtin_nan("");

constexpr bool is_nan(double x) { return __builtin_isnan(x) != 0; }
constexpr bool is_finite(double x) { return x > -kInfinity && x < kInfinity; }
constexpr uint64_t bits_of(double x) { return __builtin_bit_cast(uint64_t, x); }
constexpr double magnitude(double x) { return __builtin_fabs(x); }

/// 2 to the power of `exponent`, which must lie in [-1022, 1023].
constexpr double power_of_two(int exponent) {
  return __builtin_bit_cast(double, static_cast<uint64_t>(exponent + 1023) << 52U);
}

/// floor(log2 |x|) for a normal x; -1023 for zero and subnormals; 1024 if x is not finite.
constexpr int exponent_of(double x) { return static_cast<int>(bits_of(x) >> 52U & 0x7FFU) - 1023; }

/// A binary floating-point format.
struct FloatFormat {
  int digits = 53;  ///< Significant bits, the implicit one included.
  int min_exponent = -1022;
  int max_exponent = 1023;
  SpecialCodes special = SpecialCodes::kIeee;

  bool operator==(const FloatFormat&) const = default;

  [[nodiscard]] constexpr bool is_float64() const { return digits == 53; }
  /// Whether it is less precise than float32.
  [[nodiscard]] constexpr bool is_narrow() const { return digits < 24; }
  [[nodiscard]] constexpr bool is_float8() const { return digits <= 4; }

  /// The largest relative error of rounding to nearest.
  [[nodiscard]] constexpr double roundoff() const { return power_of_two(-digits); }
  [[nodiscard]] constexpr double smallest_normal() const { return power_of_two(min_exponent); }
  [[nodiscard]] constexpr double largest() const {
    return power_of_two(max_exponent) *
           (2 - (special == SpecialCodes::kHighest ? 4 : 2) * roundoff());
  }
  /// The distance between neighbouring values around x.
  [[nodiscard]] constexpr double spacing(double x) const {
    const int exponent = exponent_of(x) > max_exponent ? max_exponent : exponent_of(x);
    return power_of_two(exponent < min_exponent ? min_exponent : exponent) * 2 * roundoff();
  }
};

/// Float64's for an integer or a bool.
constexpr FloatFormat format_of(DType type) {
  const DTypeTraits traits = traits_of(type);
  return {traits.digits, traits.min_exponent, traits.max_exponent, traits.special};
}

constexpr FloatFormat tf32_format() { return {11, -126, 127}; }

/// The multiple of `step` (a power of two) nearest to x, ties to even. |x| < 2^51 steps.
constexpr double round_to_multiple(double x, double step) {
  const double shift = step * 0x1.8p52;
  return (x + shift) - shift;
}

/// x rounded once to `format`: to nearest, ties to even, overflowing to infinity.
constexpr double round_to(FloatFormat format, double x) {
  if (format.is_float64() || !is_finite(x)) return x;
  const double rounded = round_to_multiple(magnitude(x), format.spacing(x));
  return __builtin_copysign(rounded > format.largest() ? kInfinity : rounded, x);
}

constexpr double decode_float16(uint16_t bits) {
  const auto exponent = static_cast<int>(bits >> 10U & 31U);
  const unsigned fraction = bits & 1023U;
  double value = (exponent == 0 ? 2 * fraction : fraction + 1024) * power_of_two(exponent - 25);
  if (exponent == 31) value = fraction == 0 ? kInfinity : kNaN;
  return (bits & 0x8000U) != 0 ? -value : value;
}

constexpr uint16_t encode_float16(double x) {
  if (is_nan(x)) return 0x7E00;
  const FloatFormat format = format_of(DType::kFloat16);
  const double rounded = magnitude(round_to(format, x));
  uint64_t bits = 0x7C00;
  if (rounded < format.smallest_normal()) {
    bits = static_cast<uint64_t>(rounded * 0x1p24);
  } else if (is_finite(rounded)) {
    bits = (bits_of(rounded) >> 42U) - (uint64_t{1023 - 15} << 10U);
  }
  return static_cast<uint16_t>(bits | (bits_of(x) >> 63U << 15U));
}

/// Every kernel that reads an element has a copy of this, so it avoids the switch of traits_of().
constexpr double decode_float8(DType type, uint8_t bits) {
  if (type == DType::kFloat8E8M0) return bits == 0xFF ? kNaN : power_of_two(bits - 127);
  const bool is_e4m3 = has_trait<&DTypeTraits::digits, 4>(type);
  const bool is_fnuz = has_trait<&DTypeTraits::special, SpecialCodes::kMinusZero>(type);
  const unsigned size = bits & 0x7FU;
  const unsigned first_normal = is_e4m3 ? 8 : 4;
  const auto exponent = static_cast<int>(size >> (is_e4m3 ? 3U : 2U));
  const unsigned steps = exponent == 0 ? 2 * size : (size & (first_normal - 1)) + first_normal;
  double value = steps * power_of_two(exponent - (is_e4m3 ? 10 : 17) - (is_fnuz ? 1 : 0));
  if (is_fnuz ? bits == 0x80 : size > (is_e4m3 ? 0x7EU : 0x7CU)) return kNaN;
  if (type == DType::kFloat8E5M2 && size == 0x7C) value = kInfinity;
  return bits >= 0x80 ? -value : value;
}

/// What overflows becomes infinite, or NaN if the format has no infinity.
constexpr uint8_t encode_float8(FloatFormat format, double x) {
  const double rounded = round_to(format, x);
  const bool is_fnuz = format.special == SpecialCodes::kMinusZero;
  if (format.special == SpecialCodes::kUnsigned) {
    if (!is_finite(rounded)) return 0xFF;
    return rounded > 0 ? static_cast<uint8_t>(exponent_of(rounded) + 127) : 0;
  }
  const unsigned sign =
      is_fnuz && rounded == 0 ? 0 : static_cast<unsigned>(bits_of(x) >> 63U << 7U);
  if (!is_finite(rounded)) {
    if (format.special == SpecialCodes::kIeee && !is_nan(x))
      return static_cast<uint8_t>(sign | 0x7CU);
    return is_fnuz ? 0x80 : 0x7F;
  }
  const int octaves = exponent_of(rounded) - format.min_exponent;
  const auto steps = static_cast<unsigned>(magnitude(rounded) / format.spacing(rounded));
  const unsigned below =
      octaves > 0 ? static_cast<unsigned>(octaves) << static_cast<unsigned>(format.digits - 1) : 0;
  return static_cast<uint8_t>(sign | (below + steps));
}

constexpr uint32_t encode_float32(double x) {
  return is_nan(x) ? 0x7FC00000U : __builtin_bit_cast(uint32_t, static_cast<float>(x));
}

/// The element's bits, zero-extended. `data` must be aligned to the element's size.
inline uint64_t load_bits(const void* data, DType type, int64_t offset) {
  switch (size_of(type)) {
    case 8: return static_cast<const uint64_t*>(data)[offset];
    case 4: return static_cast<const uint32_t*>(data)[offset];
    case 2: return static_cast<const uint16_t*>(data)[offset];
    default: return static_cast<const uint8_t*>(data)[offset];
  }
}

inline void store_bits(void* data, DType type, int64_t offset, uint64_t bits) {
  switch (size_of(type)) {
    case 8: static_cast<uint64_t*>(data)[offset] = bits; break;
    case 4: static_cast<uint32_t*>(data)[offset] = static_cast<uint32_t>(bits); break;
    case 2: static_cast<uint16_t*>(data)[offset] = static_cast<uint16_t>(bits); break;
    default: static_cast<uint8_t*>(data)[offset] = static_cast<uint8_t>(bits);
  }
}

/// The value of an integer or bool element. A uint64 keeps its bits.
constexpr int64_t decode_integer(DType type, uint64_t bits) {
  if (type == DType::kBool) return bits != 0 ? 1 : 0;
  const unsigned unused = unused_bits(type);
  return is_signed_integer(type) ? static_cast<int64_t>(bits << unused) >> unused
                                 : static_cast<int64_t>(bits << unused >> unused);
}

/// The value of an element of any type. Integers beyond 2^53 are rounded.
constexpr double decode(DType type, uint64_t bits) {
  switch (type) {
    case DType::kFloat32: return __builtin_bit_cast(float, static_cast<uint32_t>(bits));
    case DType::kFloat16: return decode_float16(static_cast<uint16_t>(bits));
    case DType::kBFloat16: return __builtin_bit_cast(float, static_cast<uint32_t>(bits << 16U));
    case DType::kFloat64: return __builtin_bit_cast(double, bits);
    case DType::kUInt64: return static_cast<double>(bits);
    default:
      if (is_float(type)) return decode_float8(type, static_cast<uint8_t>(bits));
      return static_cast<double>(decode_integer(type, bits));
  }
}

/// x truncated towards zero. NaN gives 0, and values beyond int64 give its limits.
constexpr int64_t to_integer(double x) {
  if (x >= 0x1p63) return INT64_MAX;
  if (x <= -0x1p63) return INT64_MIN;
  return is_nan(x) ? 0 : static_cast<int64_t>(x);
}

/// The bits of the nearest value of `type`. Every NaN becomes the same quiet NaN.
constexpr uint64_t encode(DType type, double x) {
  switch (type) {
    case DType::kFloat32: return encode_float32(x);
    case DType::kFloat16: return encode_float16(x);
    case DType::kBFloat16: return encode_float32(round_to(format_of(type), x)) >> 16U;
    case DType::kFloat64: return bits_of(is_nan(x) ? kNaN : x);
    case DType::kBool: return x != 0 ? 1 : 0;
    default:
      if (is_float(type)) return encode_float8(format_of(type), x);
      if (type == DType::kUInt64 && x >= 0x1p63 && x < 0x1p64) return static_cast<uint64_t>(x);
      return static_cast<uint64_t>(to_integer(x));
  }
}

}  // namespace firstdiff
