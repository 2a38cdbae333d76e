#include "compare/result/first_nan.h"

#include <gtest/gtest.h>

#include "base/enum_names.h"
#include "formats/core/element.h"
#include "tests/formats/bundle_example.h"
#include "tests/support/files.h"

namespace firstdiff::testing {
namespace {

LayerReport layer_that_made(const std::string& name, double value, double operand = 1,
                            int64_t step = 0, Verdict verdict = Verdict::kRounding) {
  return {.name = name,
          .origin = Origin{.step = step},
          .capture = {.finding = {verdict},
                      .nonfinite = NewNonfinite{.value = value, .operands = {{0, operand}}}}};
}

std::string first_nan_words(std::vector<LayerReport> layers) {
  const Report report{.layers = std::move(layers)};
  const std::optional<FirstNan> nan = first_nan(report);
  return nan ? text("{} {} {}", nan->layer->name, name_of(nan->cause), name_of(nan->side)) : "none";
}

TEST(FirstNan, IsTheInfinityOfItsStepOnlyIfItCameFromOne) {
  const LayerReport a = layer_that_made("a", kInfinity);
  const LayerReport b = layer_that_made("b", kInfinity, 1, 1);
  const auto then_nan = [&](double operand, int64_t step, Verdict verdict) {
    return first_nan_words({a, b, layer_that_made("c", kNaN, operand, step, verdict),
                            layer_that_made("d", kNaN, 1, step)});
  };
  EXPECT_EQ(first_nan_words({LayerReport{}}), "none");
  EXPECT_EQ(first_nan_words({LayerReport{}, a, b}), "a mathematics capture");
  EXPECT_EQ(then_nan(kInfinity, 1, Verdict::kRounding), "b mathematics capture");
  EXPECT_EQ(then_nan(kInfinity, 2, Verdict::kRounding), "c mathematics capture");
  EXPECT_EQ(then_nan(-1, 1, Verdict::kRounding), "c mathematics capture");
  EXPECT_EQ(then_nan(kInfinity, 1, Verdict::kWrong), "c kernel capture");
}

TEST(FirstNan, NamesItsCauseAndItsSide) {
  EXPECT_EQ(first_nan_words({layer_that_made("a", kNaN, 1, 0, Verdict::kIncomplete)}),
            "a unknown capture");
  LayerReport layer = layer_that_made("a", kNaN);
  layer.capture.nonfinite->from_input = true;
  EXPECT_EQ(first_nan_words({layer}), "a input capture");
  layer.replay = layer.capture;
  EXPECT_EQ(first_nan_words({layer}), "a input both");
  layer.capture.nonfinite.reset();
  layer.replay = layer_that_made("a", kNaN, 1, 0, Verdict::kWrong).capture;
  EXPECT_EQ(first_nan_words({layer}), "a kernel replay");
}

TEST(FirstNan, UnderAGradientScalerCountsOnlyInAWrongLayer) {
  LayerReport layer = layer_that_made("a", kNaN);
  layer.origin->loss_scaled = true;
  EXPECT_EQ(first_nan_words({layer}), "none");
  layer.capture.finding.verdict = Verdict::kWrong;
  EXPECT_EQ(first_nan_words({layer}), "a kernel capture");
}

TEST(FirstNan, InABundleMustNameOperandsThatItsLayerHas) {
  const ScratchFolder folder;
  const auto stored = [&](const NewNonfinite& nonfinite) {
    Recording recording = example_recording();
    recording.layers[0].nonfinite = nonfinite;
    write_example(folder / "b.h5", recording);
    return Bundle(folder / "b.h5").recording().layers[0].nonfinite;
  };
  const NewNonfinite valid{Place{0, 1999}, -kInfinity, true, true, {{2, kInfinity}}};
  EXPECT_EQ(stored(valid), valid);
  const std::vector<std::pair<NewNonfinite, const char*>> cases{
      {{.operands = {{-1}}}, "input -1"},
      {{.operands = {{1}}}, "input 1"},
      {{.operands = {{0}, {3}}}, "input 3"},
      {{.place = Place{2, 0}}, "output 2"},
      {{.place = Place{0, 2000}}, "element 2000"}};
  for (const auto& spoilt : cases)
    EXPECT_TRUE(fails_with([&] { stored(spoilt.first); }, {"'mix'", spoilt.second}));
}

}  // namespace
}  // namespace firstdiff::testing
