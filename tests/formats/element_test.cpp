#include "formats/core/element.h"

#include <gtest/gtest.h>

#include <limits>

#include "base/enum_names.h"

namespace firstdiff {
namespace {

template <class T>
void expect_traits_like(DType dtype) {
  using Limits = std::numeric_limits<T>;
  SCOPED_TRACE(name_of(dtype));
  EXPECT_EQ(size_of(dtype), static_cast<int64_t>(sizeof(T)));
  EXPECT_EQ(holds_every_value(DType::kFloat32, dtype), Limits::digits <= 24);
  EXPECT_EQ(is_float(dtype), !Limits::is_integer);
  EXPECT_EQ(is_signed_integer(dtype), Limits::is_integer && Limits::is_signed);
  for (const T value : {Limits::lowest(), Limits::min(), Limits::max()})
    EXPECT_EQ(decode(dtype, load_bits(&value, dtype, 0)), static_cast<double>(value));
  using Judged = std::numeric_limits<std::conditional_t<Limits::is_integer, double, T>>;
  EXPECT_EQ(format_of(dtype).largest(), Judged::max());
  EXPECT_EQ(format_of(dtype).smallest_normal(), Judged::min());
  EXPECT_EQ(format_of(dtype).spacing(0), Judged::denorm_min());
  EXPECT_EQ(2 * format_of(dtype).roundoff(), Judged::epsilon());
}

TEST(DTypeTable, AgreesWithNumericLimits) {
  expect_traits_like<double>(DType::kFloat64);
  expect_traits_like<float>(DType::kFloat32);
  expect_traits_like<int64_t>(DType::kInt64);
  expect_traits_like<int32_t>(DType::kInt32);
  expect_traits_like<int16_t>(DType::kInt16);
  expect_traits_like<int8_t>(DType::kInt8);
  expect_traits_like<uint64_t>(DType::kUInt64);
  expect_traits_like<uint32_t>(DType::kUInt32);
  expect_traits_like<uint16_t>(DType::kUInt16);
  expect_traits_like<uint8_t>(DType::kUInt8);
  expect_traits_like<bool>(DType::kBool);
}

// A float's row without a case in encode() and decode() would be taken for an integer.
TEST(DTypeTable, EveryFloatConvertsAsItsRowSays) {
  for (const std::string& name : all_names<DType>()) {
    const auto dtype = parse_name<DType>(name, "dtype");
    SCOPED_TRACE(name);
    EXPECT_EQ(size_of(dtype), traits_of(dtype).bytes);
    if (!is_float(dtype) || dtype == DType::kFloat8E8M0) continue;
    const FloatFormat format = format_of(dtype);
    const uint64_t first_normal = uint64_t{1} << static_cast<unsigned>(format.digits - 1);
    EXPECT_EQ(decode(dtype, 1), format.spacing(0));
    EXPECT_EQ(decode(dtype, first_normal), format.smallest_normal());
    EXPECT_EQ(decode(dtype, encode(dtype, 1.0) + 1), 1 + 2 * format.roundoff());
    EXPECT_EQ(decode(dtype, encode(dtype, -format.largest())), -format.largest());
    EXPECT_FALSE(is_finite(decode(dtype, encode(dtype, format.largest()) + 1)));
    EXPECT_EQ(decode(dtype, encode(dtype, 1.0 / 3)), round_to(format, 1.0 / 3));
    EXPECT_EQ(is_narrow_float(dtype), format.is_narrow());
    EXPECT_EQ(is_half(dtype), name == "float16" || name == "bfloat16");
  }
}

TEST(Element, EverySixteenBitPatternRoundTrips) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    for (uint64_t bits = 0; bits < 65536; ++bits) {
      const double value = decode(dtype, bits);
      if (is_nan(value)) continue;
      ASSERT_EQ(encode(dtype, value), bits);
    }
  }
}

TEST(Element, EveryFloat8PatternRoundTrips) {
  for (const std::string& name : all_names<DType>()) {
    const auto dtype = parse_name<DType>(name, "dtype");
    for (uint64_t bits = 0; is_float8(dtype) && bits < 256; ++bits) {
      const double value = decode(dtype, bits);
      const uint64_t again = encode(dtype, value);
      ASSERT_TRUE(is_nan(value) ? is_nan(decode(dtype, again)) : again == bits) << name << bits;
    }
  }
}

TEST(Element, DecodesKnownPatterns) {
  EXPECT_EQ(decode(DType::kFloat8E4M3, 0x7E), 448);
  EXPECT_EQ(decode(DType::kFloat8E5M2, 0xFB), -57344);
  EXPECT_EQ(decode(DType::kFloat8E5M2, 0x7C), kInfinity);
  EXPECT_EQ(decode(DType::kFloat8E4M3Fnuz, 0x7F), 240);
  EXPECT_EQ(decode(DType::kFloat8E5M2Fnuz, 0x01), 0x1p-17);
  EXPECT_EQ(decode(DType::kFloat8E8M0, 0), 0x1p-127);
  EXPECT_EQ(decode(DType::kFloat16, 0x3C00), 1);
  EXPECT_EQ(decode(DType::kFloat16, 0xFBFF), -65504);
  EXPECT_EQ(decode(DType::kFloat16, 0x0001), 0x1p-24);
  EXPECT_EQ(decode(DType::kBFloat16, 0x4049), 3.140625);
  EXPECT_EQ(decode(DType::kInt8, 0xFF), -1);
  EXPECT_EQ(decode(DType::kUInt8, 0xFF), 255);
}

TEST(Element, RoundsOnceToNearestEven) {
  const FloatFormat half = format_of(DType::kFloat16);
  EXPECT_EQ(round_to(half, 2049), 2048);
  EXPECT_EQ(round_to(half, 2051), 2052);
  EXPECT_EQ(round_to(half, 2049 + 0x1p-30), 2050);  // Through float32 this would give 2048.
  EXPECT_EQ(round_to(half, 65519.99), 65504);
  EXPECT_EQ(round_to(half, -65520), -kInfinity);
  EXPECT_EQ(round_to(half, 1e300), kInfinity);
  EXPECT_EQ(round_to(half, 0x1p-25), 0);
  EXPECT_EQ(round_to(format_of(DType::kFloat32), 0.1), static_cast<double>(0.1F));
}

}  // namespace
}  // namespace firstdiff
