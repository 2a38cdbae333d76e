// Products with long sums and few rows or columns, which a GPU judges with a warp for each element.
#include <gtest/gtest.h>

#include "tests/support/op_cases.h"

namespace firstdiff::testing {
namespace {

Cases thin_products() {
  return {
      {"matmul", {{{1, 301}}, {{301, 70}}}},
      {"matmul", {{{70, 257}}, {{257, 3}}}},
      {"matmul", {{{515}}, {{515, 9}}}},
      {"matmul", {{{2, 1, 2, 290}}, {{3, 290, 11}}}},
      {"gemm", {{{3, 333}}, {{37, 333}}, {{37}}}, {{"transpose_b", whole(1)}}},
      {"gemm",
       {{{270, 21}}, {{270, 2}}, {{21, 1}}},
       {{"transpose_a", whole(1)}, {"alpha", 0.5}, {"beta", 2.0}}},
      {"einsum", {{{2, 3, 263}}, {{2, 263, 5}}}, {{"equation", "bik,bkj->jbi"}}},
      {"conv", {{{2, 30, 5, 6}}, {{1, 30, 3, 3}}, {{1}}}, {{"pads", whole(1)}}},
      {"conv", {{{2, 60, 5, 6}}, {{4, 30, 3, 3}}}, {{"groups", whole(2)}}},
      {"conv_transpose", {{{2, 130, 3, 4}}, {{130, 2, 3, 3}}, {{2}}}, {{"strides", whole(2)}}},
  };
}

void expect_wrong_element_is_named(const LayerBench& bench, int64_t position) {
  const std::vector<double> healthy = bench.read(bench.output());
  bench.change(bench.output(), [&](double y, int64_t at) { return at == position ? y + 8 : y; });
  const Finding finding = bench.judge();
  bench.write(bench.output(), healthy);
  ASSERT_EQ(finding.verdict, Verdict::kWrong) << position << ": " << finding_text(finding);
  EXPECT_EQ(finding.failing, 1);
  EXPECT_EQ(finding.first_failures.at(0).place.position, position);
}

TEST(ThinProduct, PassesWhenHealthyAndHasItsOneWrongElementNamed) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16}) {
    for (int row = 0; const LayerSpec& spec : thin_products()) {
      SCOPED_TRACE(text("row {}, {}", row++, type_text({dtype, {}})));
      LayerBench bench(test_backend(), spec, dtype);
      bench.run({.workspace_bytes = 0});
      const int64_t count = bench.output().count();
      const Finding finding = bench.judge();
      EXPECT_EQ(finding.verdict, Verdict::kRounding) << finding_text(finding);
      EXPECT_EQ(finding.elements, count);
      for (const int64_t position : {int64_t{0}, count / 2 + 1, count - 1})
        expect_wrong_element_is_named(bench, position);
    }
  }
}

}  // namespace
}  // namespace firstdiff::testing
