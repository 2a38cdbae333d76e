#include "kernels/cpu/host_difference.h"

#include <gtest/gtest.h>

#include <random>

#include "kernels/core/views.h"

namespace firstdiff {
namespace {

auto exact_part(const Difference& it) {
  return std::tuple(it.differing, it.nonfinite_a, it.nonfinite_b, it.first, it.first_nonfinite,
                    it.largest);
}

/// Checks each width of vectors against the definition, element by element.
void expect_as_defined(const Operand& a, const Operand& b) {
  Difference defined;
  for (int64_t position = 0; position < a.size; ++position) defined.add(a, b, position);
  const Difference narrowest = host_difference(a, b, 0, a.size, VectorUnits::kBasic);
  EXPECT_EQ(exact_part(narrowest), exact_part(defined));
  for (const auto sum :
       {&Difference::squared_a, &Difference::squared_b, &Difference::squared_difference}) {
    EXPECT_NEAR(narrowest.*sum, defined.*sum, defined.*sum * 1e-12);
    for (const VectorUnits units : {VectorUnits::kAvx2, VectorUnits::kAvx512}) {
      if (units > best_vector_units()) continue;
      const Difference wide = host_difference(a, b, 0, a.size, units);
      EXPECT_EQ(exact_part(wide), exact_part(defined));
      EXPECT_EQ(wide.*sum, narrowest.*sum);
    }
  }
}

/// Values that are equal or close, with signed zeros and a few that are not finite.
void expect_as_defined(DType type_a, DType type_b, double scale) {
  constexpr int64_t kCount = 40'003;
  std::mt19937 random(1);
  std::normal_distribution<double> normal;
  std::vector<uint64_t> first(kCount);
  std::vector<uint64_t> second(kCount);
  for (int64_t i = 0; i < kCount; ++i) {
    double x = normal(random) * scale;
    double y = i < 3000 || i % 3 == 0 ? x : x * (1 + normal(random) / 64);
    if (i % 777 == 776) y = -(x = 0);
    if (i == 20'000 || i == 30'000) x = kInfinity;
    if (i == 25'000 || i == 30'000) y = kNaN;
    store_bits(first.data(), type_a, i, encode(type_a, x));
    store_bits(second.data(), type_b, i, encode(type_b, y));
  }
  expect_as_defined(operand_of(contiguous_view(first.data(), {type_a, {kCount}})),
                    operand_of(contiguous_view(second.data(), {type_b, {kCount}})));
}

TEST(HostDifference, AgreesWithTheDefinitionForEveryPairOfFloatTypes) {
  const std::array dtypes{DType::kFloat32, DType::kFloat16, DType::kBFloat16, DType::kFloat64};
  for (const DType type_a : dtypes) {
    for (const DType type_b : dtypes) {
      expect_as_defined(type_a, type_b, 1);
      expect_as_defined(type_a, type_b, 1e-6);  // Subnormal in float16.
    }
  }
}

TEST(HostDifference, FindsTheFirstOfEqualLargestDifferences) {
  std::vector<float> zeros(8192);
  std::vector<float> values = zeros;
  values[700] = 1;
  values[3000] = values[7000] = 2;
  const TensorType type{DType::kFloat32, {8192}};
  const Difference found =
      host_difference(operand_of(contiguous_view(zeros.data(), type)),
                      operand_of(contiguous_view(values.data(), type)), 0, 8192);
  EXPECT_EQ(found.differing, 3);
  EXPECT_EQ(ranked_position(found.first), 700);
  EXPECT_EQ(ranked_position(found.largest), 3000);
}

}  // namespace
}  // namespace firstdiff
