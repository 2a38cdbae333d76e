// The elements of a product that a tile's sums cannot decide, and that are computed again.
#include <gtest/gtest.h>

#include <cmath>

#include "kernels/referee/evidence/evidence.h"
#include "kernels/run/invocation.h"
#include "kernels/shapes/catalog.h"
#include "tests/support/layer_bench.h"

namespace firstdiff::testing {
namespace {

// A GPU's list has room for the elements of the first size, and not for those of the second.
TEST(DoubtfulElements, EachIsJudgedOnce) {
  for (const int64_t side : {40, 520}) {
    LayerBench bench(test_backend(), {"matmul", {{{side, 4}}, {{4, side}}}});
    bench.change(bench.input(0), [](double x, int64_t at) { return at % 4 == 0 ? NAN : x; });
    bench.change(bench.output(), [](double /*y*/, int64_t at) { return at % 800 == 7 ? 1 : NAN; });
    const Finding finding = bench.judge();
    ASSERT_EQ(finding.verdict, Verdict::kWrong) << finding_text(finding);
    EXPECT_EQ(finding.failing, side * side / 800);
    EXPECT_EQ(finding.first_failures.at(0).place.position, 7);
    EXPECT_EQ(finding.note, "");
  }
}

TEST(DoubtfulElements, TilesAllowALongTruncatedSumWhatItsDefinitionDoes) {
  constexpr int64_t kElements = 256;
  LayerBench bench(test_backend(),
                   {"matmul", {{{16, 16384}, constant(0.3)}, {{16384, 16}, constant(0.7)}}});
  const double exact = 16384.0 * double{0.3F} * double{0.7F};
  // The errors rise from 2^-18 to 2^-7 of the sum, by 3% from one element to the next.
  bench.change(bench.output(), [&](double /*y*/, int64_t at) {
    return exact * (1 - std::exp2(-18 + 11.0 * static_cast<double>(at) / kElements));
  });
  const auto failing = [&](const Arithmetic& arithmetic, bool tiles) {
    return scan_output(test_backend().device(), plan_of(bench.call()), bench.call(), 0, arithmetic,
                       nullptr, tiles)
        .extremes.failing;
  };
  Arithmetic arithmetic = plain_arithmetic(DType::kFloat32);
  const uint64_t plainly = failing(arithmetic, true);
  arithmetic.thorough = arithmetic.truncating = true;
  EXPECT_EQ(failing(arithmetic, true), failing(arithmetic, false));
  EXPECT_GT(failing(arithmetic, true), 0);
  EXPECT_LT(failing(arithmetic, true), plainly);
}

}  // namespace
}  // namespace firstdiff::testing
