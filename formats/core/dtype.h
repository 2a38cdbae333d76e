// Element types, and the one table of their traits. Also compiled as GPU code, so it includes
// nothing heavy.
#pragma once

#include <array>
#include <cstdint>

namespace firstdiff {

/// Digests include these numbers, so a new dtype goes at the end.
enum class DType : int32_t {
  kFloat64,
  kFloat32,
  kFloat16,
  kBFloat16,
  kInt64,
  kInt32,
  kInt16,
  kInt8,
  kUInt64,
  kUInt32,
  kUInt16,
  kUInt8,
  kBool,
  kFloat8E4M3,
  kFloat8E5M2,
  kFloat8E4M3Fnuz,
  kFloat8E5M2Fnuz,
  kFloat8E8M0,
  kFloat4Pair,
};

/// Which of a float's codes are not ordinary numbers.
enum class SpecialCodes : int32_t {
  kIeee,       ///< Those with the highest exponent are the infinities and NaNs.
  kHighest,    ///< The highest of either sign is NaN, and there is no infinity.
  kMinusZero,  ///< The code of -0 is NaN, and there is no infinity.
  kUnsigned,   ///< The highest is NaN. There is no infinity, no sign and no zero.
};

struct DTypeTraits {
  /// An element of the kind kPacked is a byte with two codes, which is handled as an integer.
  enum Kind { kFloat, kSigned, kUnsigned, kBool, kPacked };

  const char* name = nullptr;
  Kind kind = kUnsigned;
  int64_t bytes = 1;
  /// A float's significant bits, with the implicit one, and the exponents of its normal numbers.
  /// Other dtypes are judged in float64, and keep these defaults.
  int digits = 53;
  int min_exponent = -1022;
  int max_exponent = 1023;
  SpecialCodes special = SpecialCodes::kIeee;
};

/// The table is a switch, because indexing an array would cost a GPU thread a load from memory.
[[gnu::always_inline]] constexpr DTypeTraits traits_of(DType type) {
  switch (type) {
    case DType::kFloat64: return {"float64", DTypeTraits::kFloat, 8, 53, -1022, 1023};
    case DType::kFloat32: return {"float32", DTypeTraits::kFloat, 4, 24, -126, 127};
    case DType::kFloat16: return {"float16", DTypeTraits::kFloat, 2, 11, -14, 15};
    case DType::kBFloat16: return {"bfloat16", DTypeTraits::kFloat, 2, 8, -126, 127};
    case DType::kInt64: return {"int64", DTypeTraits::kSigned, 8};
    case DType::kInt32: return {"int32", DTypeTraits::kSigned, 4};
    case DType::kInt16: return {"int16", DTypeTraits::kSigned, 2};
    case DType::kInt8: return {"int8", DTypeTraits::kSigned, 1};
    case DType::kUInt64: return {"uint64", DTypeTraits::kUnsigned, 8};
    case DType::kUInt32: return {"uint32", DTypeTraits::kUnsigned, 4};
    case DType::kUInt16: return {"uint16", DTypeTraits::kUnsigned, 2};
    case DType::kUInt8: return {"uint8", DTypeTraits::kUnsigned, 1};
    case DType::kBool: return {"bool", DTypeTraits::kBool, 1};
    case DType::kFloat8E4M3:
      return {"float8_e4m3fn", DTypeTraits::kFloat, 1, 4, -6, 8, SpecialCodes::kHighest};
    case DType::kFloat8E5M2: return {"float8_e5m2", DTypeTraits::kFloat, 1, 3, -14, 15};
    case DType::kFloat8E4M3Fnuz:
      return {"float8_e4m3fnuz", DTypeTraits::kFloat, 1, 4, -7, 7, SpecialCodes::kMinusZero};
    case DType::kFloat8E5M2Fnuz:
      return {"float8_e5m2fnuz", DTypeTraits::kFloat, 1, 3, -15, 15, SpecialCodes::kMinusZero};
    case DType::kFloat8E8M0:
      return {"float8_e8m0fnu", DTypeTraits::kFloat, 1, 1, -127, 127, SpecialCodes::kUnsigned};
    case DType::kFloat4Pair: return {"float4_e2m1fn_x2", DTypeTraits::kPacked, 1};
  }
  return {};
}

constexpr std::size_t kDTypeCount = [] {
  std::size_t count = 0;
  while (traits_of(static_cast<DType>(count)).name != nullptr) ++count;
  return count;
}();

constexpr auto enum_names(DType /*tag*/) {
  std::array<const char*, kDTypeCount> names{};
  for (int i = 0; const char*& name : names) name = traits_of(static_cast<DType>(i++)).name;
  return names;
}

/// Whether the dtype's row has that value. Hot loops ask this, so it tests one bit of a constant,
/// where traits_of() would branch on every dtype.
template <auto kTrait, auto kValue>
constexpr bool has_trait(DType type) {
  constexpr uint32_t kRows = [] {
    uint32_t rows = 0;
    for (unsigned i = 0; i < kDTypeCount; ++i)
      rows |= traits_of(static_cast<DType>(i)).*kTrait == kValue ? 1U << i : 0;
    return rows;
  }();
  return (kRows >> static_cast<unsigned>(type) & 1U) != 0;
}

/// Bytes per element.
constexpr int64_t size_of(DType type) {
  if (has_trait<&DTypeTraits::bytes, 8>(type)) return 8;
  if (has_trait<&DTypeTraits::bytes, 4>(type)) return 4;
  return has_trait<&DTypeTraits::bytes, 2>(type) ? 2 : 1;
}
/// How many high bits of a 64-bit word an element leaves unused.
constexpr unsigned unused_bits(DType type) { return static_cast<unsigned>(64 - 8 * size_of(type)); }

constexpr bool is_float(DType type) {
  return has_trait<&DTypeTraits::kind, DTypeTraits::kFloat>(type);
}
constexpr bool is_signed_integer(DType type) {
  return has_trait<&DTypeTraits::kind, DTypeTraits::kSigned>(type);
}
/// Whether it is a float with fewer bits than float32.
constexpr bool is_narrow_float(DType type) { return is_float(type) && size_of(type) < 4; }
/// Whether it is float16 or bfloat16, for which libraries have rules and kernels of their own.
constexpr bool is_half(DType type) { return is_float(type) && size_of(type) == 2; }
constexpr bool is_float8(DType type) { return is_float(type) && size_of(type) == 1; }

/// Whether the float dtype `wide` is precise enough for every value of `type`.
constexpr bool holds_every_value(DType wide, DType type) {
  return (is_float(type) ? traits_of(type).digits : 8 * size_of(type)) <= traits_of(wide).digits;
}

/// The dtype in which kernels are expected to compute with operands of this one.
constexpr DType compute_dtype(DType type) {
  return type == DType::kFloat64 ? type : DType::kFloat32;
}

}  // namespace firstdiff
