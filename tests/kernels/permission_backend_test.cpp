// What PyTorch's switches permit is rounding with the permission, and a fault without it.
#include <gtest/gtest.h>

#include "kernels/reference/arithmetic.h"
#include "tests/support/layer_bench.h"

namespace firstdiff::testing {
namespace {

/// As tensor cores do it: some terms at a time, in `splits` running sums that are added at the end.
void multiply_in_float16(const LayerBench& bench, int64_t at_once, int64_t splits) {
  const std::vector<double> a = bench.read(bench.input(0));
  const std::vector<double> b = bench.read(bench.input(1));
  const int64_t depth = bench.input(1).shape[0];
  const int64_t columns = bench.input(1).shape[1];
  const FloatFormat half = format_of(DType::kFloat16);
  bench.change(bench.output(), [&](double /*old*/, int64_t position) {
    double total = 0;
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) {
      sum += a[position / columns * depth + k] * b[k * columns + position % columns];
      if ((k + 1) % at_once == 0) sum = round_to(half, sum);
      if ((k + 1) % (depth / splits) == 0) total = round_to(half, total + std::exchange(sum, 0));
    }
    return total;
  });
}

TEST(Permissions, Float16SumsAreRoundingForAnyLengthAndData) {
  for (const Recipe& recipe : {normal(0, 1), normal(1, 0.5), uniform(0, 0.1), constant(0.1)}) {
    for (const auto& [rows, depth] : {std::pair<int64_t, int64_t>{24, 64},
                                      {24, 1024},
                                      {12, 8192},
                                      {5, 2048},
                                      {2, 2048},
                                      {1, 512}}) {
      for (const auto& [at_once, splits] :
           {std::pair<int64_t, int64_t>{16, 1}, {16, 4}, {8, 1}, {1, 1}}) {
        LayerBench bench(test_backend(),
                         {"matmul", {{{rows, depth}, recipe}, {{depth, rows}, recipe}}},
                         DType::kFloat16);
        multiply_in_float16(bench, at_once, splits);
        bench.layer().permissions.fp16_accumulation = true;
        const Finding finding = bench.judge(Method::kUnknown);
        EXPECT_EQ(finding.verdict, Verdict::kRounding)
            << finding_text(finding) << " mean " << recipe.a << ", " << rows << " rows, depth "
            << depth << ", " << at_once << " at once, in " << splits;
      }
    }
  }
}

TEST(Permissions, Float16SumsNeedThePermissionAndExcuseNoFault) {
  LayerBench bench(test_backend(), {"matmul", {{{24, 8192}}, {{8192, 24}}}}, DType::kFloat16);
  multiply_in_float16(bench, 16, 1);
  EXPECT_EQ(bench.judge(Method::kUnknown).verdict, Verdict::kPrecision);

  bench.layer().permissions.fp16_accumulation = true;
  const std::vector<double> honest = bench.read(bench.output());
  const auto verdict_after = [&](const auto& fault) {
    bench.write(bench.output(), honest);
    bench.change(bench.output(), fault);
    return bench.judge(Method::kUnknown).verdict;
  };
  // The results are about 90, and honest errors about 0.4.
  EXPECT_EQ(verdict_after([](double y, int64_t at) { return at == 77 ? y + 40 : y; }),
            Verdict::kWrong);
  EXPECT_EQ(verdict_after([](double y, int64_t /*at*/) { return y * 1.05; }), Verdict::kWrong);
  EXPECT_EQ(verdict_after([](double y, int64_t at) { return at >= 23 * 24 ? 0 : y; }),
            Verdict::kWrong);
}

TEST(Permissions, BFloat16OperandsAreRoundingOnlyWhereTheyArePermitted) {
  for (const LayerSpec& spec : {LayerSpec{"matmul", {{{32, 256}}, {{256, 32}}}},
                                LayerSpec{"conv", {{{2, 16, 8, 8}}, {{8, 16, 3, 3}}}}}) {
    LayerBench bench(test_backend(), spec);
    const std::array saved{bench.read(bench.input(0)), bench.read(bench.input(1))};
    for (size_t i = 0; i < 2; ++i) {
      bench.change(bench.input(i), [](double x, int64_t /*at*/) {
        return round_to(format_of(DType::kBFloat16), x);
      });
    }
    bench.run({.workspace_bytes = 0});
    for (size_t i = 0; i < 2; ++i) bench.write(bench.input(i), saved[i]);
    for (const bool permitted : {false, true}) {
      bench.layer().permissions.bf16 = permitted;
      const Finding finding = bench.judge(Method::kUnknown);
      EXPECT_EQ(finding.verdict, permitted ? Verdict::kRounding : Verdict::kPrecision)
          << finding_text(finding);
      EXPECT_EQ(finding.precision, "bf16");
    }
    bench.change(bench.output(), [](double y, int64_t at) { return at == 5 ? y + 4 : y; });
    EXPECT_EQ(bench.judge(Method::kUnknown).verdict, Verdict::kWrong);
  }
}

TEST(Permissions, FlushingExcusesOnlyWhatSubnormalNumbersExplain) {
  LayerBench bench(test_backend(), {"mul", {{{4}}, {{4}}}});
  bench.write(bench.input(0), {0x1p-130, 0x1p-130, 0x1p-100, 0x1p-100});
  bench.write(bench.input(1), {0x1p100, 0x1p100, 0x1p-30, 0x1p70});
  bench.write(bench.output(), {0, 0x1p-30, 0, 0x1p-30});
  EXPECT_EQ(bench.judge().verdict, Verdict::kWrong);
  bench.layer().permissions.flush_denormal = true;
  EXPECT_EQ(bench.judge().verdict, Verdict::kRounding);

  bench.write(bench.output(), {0, 0x1p-30, 0, 0});
  const Finding finding = bench.judge();
  ASSERT_EQ(finding.verdict, Verdict::kWrong);
  EXPECT_EQ(finding.failing, 1);
  EXPECT_EQ(finding.first_failures.at(0).place.position, 3);
}

}  // namespace
}  // namespace firstdiff::testing
