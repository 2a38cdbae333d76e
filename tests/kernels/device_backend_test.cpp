#include <gtest/gtest.h>

#include <cmath>

#include "kernels/core/views.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/reference/difference.h"
#include "kernels/run/packed.h"
#include "tests/support/layer_bench.h"

namespace firstdiff::testing {
namespace {

struct Generated {
  Generated(Device& device, Recipe recipe, const TensorType& type)
      : buffer(device.memory().allocate(byte_count(type))),
        view(contiguous_view(buffer.get(), type)) {
    recipe.seed = 7;
    device.generate(recipe, view);
  }
  Buffer buffer;
  View view;
};

// Bundles hold recipes and digests, so these values are part of the format.
TEST(Device, GeneratesTheSameBitsEverywhere) {
  const std::vector<std::tuple<Recipe, DType, uint64_t>> frozen{
      {normal(0, 1), DType::kFloat64, 0x644A7E08D7B983C7},
      {normal(1, 3), DType::kFloat32, 0x7B1964EB186EC822},
      {normal(0, 1e-4), DType::kFloat16, 0x93C2BBB2C754C956},
      {uniform(-1, 2), DType::kBFloat16, 0x576D05E81332FDFC},
      {integers(-5, 100), DType::kInt8, 0xCBCB99F83DAE6A30},
      {{Distribution::kRamp, 0.1, 0.3}, DType::kFloat32, 0x6D9072A18656355B},
  };
  Device& device = test_backend().device();
  for (const auto& [recipe, dtype, expected] : frozen) {
    const Generated tensor(device, recipe, {dtype, {300001}});
    const Packed packed(device, tensor.view);
    EXPECT_EQ(combined_digest(packed.type(), packed.digests()), expected)
        << type_text(packed.type());
  }
}

TEST(Device, NormalValuesHaveTheirMoments) {
  Device& device = test_backend().device();
  const Generated tensor(device, normal(0, 1), {DType::kFloat64, {400000}});
  std::array<double, 5> moments{};
  for (const double value : read_values(Packed(device, tensor.view))) {
    for (int power = 0; power < 5; ++power) moments[power] += std::pow(value, power) / 400000;
  }
  // Five standard errors each.
  EXPECT_NEAR(moments[1], 0, 0.008);
  EXPECT_NEAR(moments[2], 1, 0.012);
  EXPECT_NEAR(moments[3], 0, 0.031);
  EXPECT_NEAR(moments[4], 3, 0.078);
}

TEST(Device, DigestsMatchTheHostAtAnyAlignmentAndLength) {
  Device& device = test_backend().device();
  const Generated tensor(device, integers(0, 256), {DType::kUInt8, {2 * kChunkBytes + 100}});
  const std::vector<std::byte> host = read_bytes(Packed(device, tensor.view));
  for (const int64_t start : {0, 1, 4}) {
    for (const int64_t bytes :
         {int64_t{0}, int64_t{3}, int64_t{8}, kChunkBytes, 2 * kChunkBytes + 13}) {
      const std::vector<uint64_t> digests = device.digest(tensor.buffer.get() + start, bytes);
      EXPECT_EQ(std::ssize(digests), chunk_count(bytes));
      EXPECT_EQ(digests, cpu_device().digest(host.data() + start, bytes)) << start << " " << bytes;
    }
  }
}

TEST(Device, ADigestChangesOnlyInTheChunkThatChanged) {
  Device& device = test_backend().device();
  const Generated tensor(device, constant(0), {DType::kUInt8, {3 * kChunkBytes}});
  const std::vector<uint64_t> before = device.digest(tensor.view.data, 3 * kChunkBytes);
  device.memory().fill(tensor.buffer.get() + kChunkBytes + 77, 0x80, 1);
  const std::vector<uint64_t> after = device.digest(tensor.view.data, 3 * kChunkBytes);
  EXPECT_EQ(after[0], before[0]);
  EXPECT_NE(after[1], before[1]);
  EXPECT_EQ(after[2], before[2]);
}

TEST(Device, PacksStridedViews) {
  Device& device = test_backend().device();
  const Generated tensor(device, {Distribution::kRamp, 0, 1}, {DType::kFloat16, {6}});
  const View transposed = make_view(tensor.view.data, {DType::kFloat16, {3, 2, 2}}, {1, 3, 0});
  EXPECT_EQ(read_values(Packed(device, transposed)),
            (std::vector<double>{0, 0, 3, 3, 1, 1, 4, 4, 2, 2, 5, 5}));
}

TEST(Device, CountsDifferences) {
  const LayerBench bench(test_backend(),
                         {"add", {{{100000}, constant(2)}, {{100000}, constant(2)}}});
  bench.change(bench.input(1), [](double value, int64_t position) {
    if (position == 90000) return kNaN;
    return value + (position == 70001 ? 1 : 0) + (position == 80000 ? 3 : 0);
  });
  const Difference difference = test_backend().device().difference(bench.input(0), bench.input(1));
  EXPECT_EQ(difference.differing, 3U);
  EXPECT_EQ(difference.nonfinite_a, 0U);
  EXPECT_EQ(difference.nonfinite_b, 1U);
  EXPECT_EQ(ranked_position(difference.first), 70001);
  EXPECT_EQ(ranked_position(difference.largest), 80000);
  EXPECT_EQ(ranked_size(difference.largest), 3);
  EXPECT_EQ(difference.squared_difference, 10);
}

}  // namespace
}  // namespace firstdiff::testing
