#include "kernels/run/new_nonfinite.h"

#include <gtest/gtest.h>

#include "tests/support/layer_bench.h"

namespace firstdiff::testing {
namespace {

TEST(NewKinds, AreThoseThatTheOperandsDoNotExplain) {
  struct KindsCase {
    ValueKinds made;
    ValueKinds had;
    bool spreads;
    ValueKinds news;
  };
  const std::vector<KindsCase> cases{
      {kHasNan | kHasPlusInfinity, 0, false, kHasNan},
      {kHasNan, kHasInfinity, false, kHasNan},
      {kHasNan, kHasNan, false, 0},
      {kHasNan, kHasNan, true, kHasNan},
      {kHasMinusInfinity, 0, false, kHasMinusInfinity},
      {kHasMinusInfinity, kHasPlusInfinity, true, 0},
      {kHasInfinity, kHasMaskValue, false, kHasPlusInfinity},
      {kHasMaskValue, 0, false, 0},
  };
  for (const auto& [made, had, spreads, news] : cases)
    EXPECT_EQ(new_kinds(made, had, spreads), news) << made << " from " << had;
}

/// Runs the layer on these values.
std::optional<NewNonfinite> nonfinite_of_run(const LayerSpec& spec,
                                             const std::vector<std::vector<double>>& inputs) {
  LayerBench bench(test_backend(), spec);
  for (size_t i = 0; i < inputs.size(); ++i) bench.write(bench.input(i), inputs[i]);
  bench.run();
  Device& device = test_backend().device();
  const std::array requests{SummaryRequest{bench.output()}};
  const std::array made{device.summarize(requests).at(0).kinds};
  return find_new_nonfinite(device, bench.call(), made);
}

TEST(NewNonfinite, IsTheFirstNanWithTheOperandsOfItsElement) {
  const auto found = nonfinite_of_run({"div", {{{2, 2}}, {{2}}}}, {{1, 2, 3, 0}, {4, 0}}).value();
  EXPECT_EQ(found.place, (Place{0, 3}));
  EXPECT_TRUE(is_nan(found.value) && found.elementwise && !found.from_input);
  EXPECT_EQ(found.operands, (std::vector<OperandValue>{{0, 0}, {1, 0}}));
}

TEST(NewNonfinite, IsTheFirstInfinityWhereThereIsNoNan) {
  const auto found = nonfinite_of_run({"div", {{{3}}, {{3}}}}, {{1, -2, 3}, {1, 0, 0}}).value();
  EXPECT_EQ(found, (NewNonfinite{Place{0, 1}, -kInfinity, false, true, {{0, -2}, {1, 0}}}));
}

TEST(NewNonfinite, IsNotWhatALayerPassesOnOrMakesOfAMask) {
  const LayerSpec sum{"add", {{{2}}, {{2}}}};
  EXPECT_FALSE(nonfinite_of_run(sum, {{1, 2}, {3, 4}}));
  EXPECT_FALSE(nonfinite_of_run(sum, {{1, kNaN}, {3, 4}}));
  EXPECT_FALSE(nonfinite_of_run(sum, {{1, 2}, {-kInfinity, 4}}));
  EXPECT_FALSE(nonfinite_of_run(sum, {{1, -3e38}, {3, -3e38}}));
  EXPECT_TRUE(nonfinite_of_run(sum, {{1, 3e38}, {3, 3e38}}));
}

TEST(NewNonfinite, IncludesANanThatAProductSpreads) {
  const auto found =
      nonfinite_of_run({"matmul", {{{2, 2}}, {{2, 2}}}}, {{1, 2, 3, kNaN}, {1, -7, 3, 4}}).value();
  EXPECT_EQ(found.place, (Place{0, 2}));
  EXPECT_TRUE(found.from_input && !found.elementwise);
  EXPECT_TRUE(is_nan(found.operands.at(0).value));
  EXPECT_EQ(found.operands.at(1), (OperandValue{1, -7}));
}

}  // namespace
}  // namespace firstdiff::testing
