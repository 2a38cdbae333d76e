#include "formats/core/element.h"

#include <gtest/gtest.h>

namespace firstdiff {
namespace {

TEST(Element, EverySixteenBitPatternRoundTrips) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    for (uint64_t bits = 0; bits < 65536; ++bits) {
      const double value = decode(dtype, bits);
      if (is_nan(value)) continue;
      ASSERT_EQ(encode(dtype, value), bits);
    }
  }
}

TEST(Element, DecodesKnownPatterns) {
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
