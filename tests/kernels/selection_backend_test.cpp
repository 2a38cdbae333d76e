// What the referee says of scattered sums in 16 bits, and of top_k.
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <limits>

#include "kernels/core/math.h"
#include "tests/support/layer_bench.h"

namespace firstdiff::testing {
namespace {

constexpr int64_t kScatterWidth = 8;

/// All updates go to one row of zeros.
LayerSpec busy_row(int64_t rows, double row, int64_t updates, const Recipe& recipe) {
  return {"scatter_nd",
          {{{rows, kScatterWidth}, constant(0)},
           {{updates, 1}, constant(row), DType::kInt64},
           {{updates, kScatterWidth}, recipe}},
          {{"reduction", std::string("add")}}};
}

/// Writes the sum of the last `count` updates, added backwards and kept in `dtype`.
void write_scattered(const LayerBench& bench, size_t count, DType dtype) {
  const std::vector<double> updates = bench.read(bench.input(2));
  const auto row = static_cast<size_t>(bench.read(bench.input(1)).front());
  std::vector<double> y = bench.read(bench.input(0));
  for (size_t i = updates.size(); i-- > updates.size() - count * kScatterWidth;) {
    double& sum = y[row * kScatterWidth + i % kScatterWidth];
    sum = round_to(format_of(dtype), sum + updates[i]);
  }
  bench.write(bench.output(), y);
}

TEST(Scatter, LostUpdatesAreWrong) {
  for (const int64_t rows : {2, 300}) {
    const LayerBench bench(test_backend(), busy_row(rows, 1, 256, uniform(0, 1)), DType::kBFloat16);
    write_scattered(bench, 204, DType::kFloat32);
    for (const Method method : {Method::kDirect, Method::kUnknown})
      EXPECT_EQ(bench.judge(method).verdict, Verdict::kWrong) << rows << " rows";
  }
}

TEST(Scatter, ASumInTheOutputNeedsPermissionAndIsNoted) {
  LayerBench bench(test_backend(), busy_row(1, 0, 256, uniform(0, 1)), DType::kBFloat16);
  write_scattered(bench, 256, DType::kFloat32);
  EXPECT_EQ(bench.judge(Method::kDirect).verdict, Verdict::kRounding);
  EXPECT_EQ(bench.judge(Method::kUnknown).note, "");
  write_scattered(bench, 256, DType::kBFloat16);
  EXPECT_EQ(bench.judge(Method::kDirect).precision, "bf16 accumulation");
  bench.layer().permissions.reduced_reduction = true;
  const Finding finding = bench.judge(Method::kDirect);
  EXPECT_EQ(finding.verdict, Verdict::kRounding) << finding_text(finding);
  EXPECT_NE(finding.note.find("16 bits"), std::string::npos);
}

TEST(Scatter, OneBusyRowOfARecordingMayStallButNotVanish) {
  for (const Recipe& recipe : {normal(0, 1), uniform(0, 1), constant(0.1)}) {
    const LayerBench bench(test_backend(), busy_row(100, 0, 2048, recipe), DType::kBFloat16);
    write_scattered(bench, 2048, DType::kBFloat16);
    const Finding finding = bench.judge(Method::kUnknown);
    EXPECT_EQ(finding.verdict, Verdict::kRounding) << finding_text(finding);
    write_scattered(bench, 0, DType::kBFloat16);
    EXPECT_EQ(bench.judge(Method::kUnknown).verdict, Verdict::kWrong);
  }
}

TEST(TopK, SortsLongLinesWithTies) {
  for (const auto& [length, k] : {std::pair<int64_t, int64_t>{600, 600}, {5000, 10}}) {
    LayerBench bench(test_backend(), {"top_k", {{{length}}}, {{"k", k}}});
    bench.change(bench.input(0),
                 [](double /*old*/, int64_t i) { return math::trunc(static_cast<double>(i) / 3); });
    bench.run();
    std::vector<double> expected = bench.read(bench.input(0));
    std::sort(expected.begin(), expected.end(), std::greater<>());
    expected.resize(k);
    EXPECT_EQ(bench.read(bench.output(0)), expected);
    EXPECT_EQ(bench.judge().verdict, Verdict::kRounding);
  }
}

TEST(TopK, ALineWithNanMustStillGiveItsOwnElements) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  const LayerBench bench(test_backend(), {"top_k", {{{4}}}, {{"k", int64_t{2}}}});
  bench.write(bench.input(0), {5, nan, 7, 1});
  const auto verdict = [&](const std::vector<double>& values, const std::vector<double>& indices) {
    bench.write(bench.output(0), values);
    bench.write(bench.output(1), indices);
    return bench.judge().verdict;
  };
  EXPECT_EQ(verdict({nan, 7}, {1, 2}), Verdict::kRounding);
  EXPECT_EQ(verdict({7, 5}, {2, 0}), Verdict::kRounding);
  EXPECT_EQ(verdict({7, 1e30}, {2, 0}), Verdict::kWrong);
  EXPECT_EQ(verdict({nan, nan}, {1, 2}), Verdict::kWrong);
  EXPECT_EQ(verdict({7, 7}, {2, 2}), Verdict::kWrong);
  EXPECT_EQ(verdict({nan, 7}, {1, 4}), Verdict::kWrong);
}

}  // namespace
}  // namespace firstdiff::testing
