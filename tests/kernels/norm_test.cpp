// The normalisations' references against their definitions, and their gradients against
// differences.
#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <numeric>

#include "kernels/core/views.h"
#include "tests/support/files.h"
#include "tests/support/op_cases.h"

namespace firstdiff::testing {
namespace {

/// A normalisation of a [2, 4, 3] tensor, with the set and the parameter of each position.
struct SmallNorm {
  std::string op;
  std::string backward;
  Attributes attributes;
  Shape parameters;
  int (*set_of)(int position);
  int (*parameter_of)(int position);

  [[nodiscard]] bool centred() const { return op != "rms_norm"; }

  [[nodiscard]] LayerSpec forward() const {
    LayerSpec spec{op, {{{2, 4, 3}, normal(1, 2)}, {parameters}}, attributes};
    if (centred()) spec.operands.push_back({parameters});
    if (op != "batch_norm_training") spec.attributes["statistics"] = whole(1);
    spec.attributes["epsilon"] = 0.25;
    return spec;
  }
};

std::vector<SmallNorm> small_norms() {
  const auto channel = [](int p) { return p / 3 % 4; };
  return {
      {"layer_norm",
       "layer_norm_backward",
       {{"axis", whole(1)}},
       {4, 3},
       [](int p) { return p / 12; },
       [](int p) { return p % 12; }},
      {"rms_norm",
       "rms_norm_backward",
       {},
       {3},
       [](int p) { return p / 3; },
       [](int p) { return p % 3; }},
      {"group_norm",
       "group_norm_backward",
       {{"groups", whole(2)}},
       {4},
       [](int p) { return p / 6; },
       channel},
      {"instance_norm", "instance_norm_backward", {}, {4}, [](int p) { return p / 3; }, channel},
      {"batch_norm_training", "batch_norm_backward", {}, {4}, channel, channel}};
}

/// The mean of function(x) over the positions that `belongs` picks.
double mean_where(const std::vector<double>& x, const std::function<bool(int)>& belongs,
                  const std::function<double(double)>& function) {
  double total = 0;
  int count = 0;
  for (int p = 0; p < std::ssize(x); ++p) {
    total += belongs(p) ? function(x[p]) : 0;
    count += belongs(p) ? 1 : 0;
  }
  return total / count;
}

TEST(NormReference, FollowsTheDefinition) {
  for (const SmallNorm& norm : small_norms()) {
    SCOPED_TRACE(norm.op);
    LayerBench bench(test_backend(), norm.forward(), DType::kFloat64);
    bench.run();
    const std::vector<double> x = bench.read(bench.input(0));
    for (int p = 0; p < 24; ++p) {
      const int set = norm.set_of(p);
      const auto belongs = [&](int q) { return norm.set_of(q) == set; };
      const double mean = norm.centred() ? mean_where(x, belongs, [](double v) { return v; }) : 0;
      const double rstd =
          1 /
          std::sqrt(mean_where(x, belongs, [&](double v) { return std::pow(v - mean, 2); }) + 0.25);
      double y = (x[p] - mean) * rstd * bench.read(bench.input(1))[norm.parameter_of(p)];
      if (norm.centred()) {
        y += bench.read(bench.input(2))[norm.parameter_of(p)];
        EXPECT_NEAR(bench.read(bench.output(1))[set], mean, 1e-14);
      }
      EXPECT_NEAR(bench.read(bench.output(0))[p], y, 1e-14);
      EXPECT_NEAR(bench.read(bench.call().outputs.back())[set], rstd, 1e-14);
    }
  }
}

TEST(NormReference, RunningStatisticsOfLongChannelsAreUnbiased) {
  LayerBench bench(
      test_backend(),
      {"batch_norm_training",
       {{{3, 2, 701}, normal(5, 2)}, {{2}}, {{2}}, {{2}, constant(8)}, {{2}, constant(4)}},
       {{"momentum", 0.25}}},
      DType::kFloat64);
  bench.run();
  const std::vector<double> x = bench.read(bench.input(0));
  for (int channel = 0; channel < 2; ++channel) {
    const auto belongs = [&](int p) { return p / 701 % 2 == channel; };
    const double mean = mean_where(x, belongs, [](double v) { return v; });
    const double variance = mean_where(x, belongs, [&](double v) { return std::pow(v - mean, 2); });
    EXPECT_NEAR(bench.read(bench.output(3))[channel], 6 + mean / 4, 1e-12);
    EXPECT_NEAR(bench.read(bench.output(4))[channel], 3 + variance * 2103 / 2102 / 4, 1e-12);
  }
}

/// `backward` has dy first, and a gradient for each of the first operands of `forward`.
void expect_central_differences(LayerBench& forward, LayerBench& backward) {
  constexpr double kStep = 1e-5;
  backward.run();
  const std::vector<double> dy = backward.read(backward.input(0));
  for (size_t operand = 0; operand < backward.call().outputs.size(); ++operand) {
    const std::vector<double> values = forward.read(forward.input(operand));
    const std::vector<double> gradient = backward.read(backward.output(operand));
    ASSERT_EQ(gradient.size(), values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      const auto loss = [&](double step) {
        std::vector<double> moved = values;
        moved[i] += step;
        forward.write(forward.input(operand), moved);
        forward.run();
        return std::inner_product(dy.begin(), dy.end(), forward.read(forward.output()).begin(),
                                  0.0);
      };
      EXPECT_NEAR(gradient[i], (loss(kStep) - loss(-kStep)) / 2 / kStep, 1e-8) << operand;
    }
    forward.write(forward.input(operand), values);
  }
}

void expect_gradients(LayerBench& forward, const std::string& op, const Attributes& attributes,
                      std::vector<View> saved) {
  saved.insert(saved.begin(), forward.input(0));
  saved.push_back(forward.input(1));
  LayerSpec spec{op, {{shape_of(forward.output())}}, attributes};
  for (const View& view : saved) spec.operands.push_back({shape_of(view)});
  LayerBench backward(test_backend(), spec, DType::kFloat64, 1);
  for (size_t i = 0; i < saved.size(); ++i)
    backward.write(backward.input(i + 1), forward.read(saved[i]));
  EXPECT_EQ(backward.call().outputs.size(), op == "rms_norm_backward" ? 2U : 3U);
  expect_central_differences(forward, backward);
}

TEST(NormReference, GradientsMatchDifferences) {
  for (const SmallNorm& norm : small_norms()) {
    SCOPED_TRACE(norm.backward);
    LayerBench forward(test_backend(), norm.forward(), DType::kFloat64);
    forward.run();
    const std::vector<View>& outputs = forward.call().outputs;
    expect_gradients(forward, norm.backward, norm.attributes, {outputs.begin() + 1, outputs.end()});
  }
  LayerBench eval(test_backend(),
                  {"batch_norm",
                   {{{2, 4, 3}}, {{4}}, {{4}}, {{4}}, {{4}, uniform(0.1, 2)}},
                   {{"epsilon", 0.25}}},
                  DType::kFloat64);
  expect_gradients(eval, "batch_norm_backward", {{"training", whole(0)}, {"epsilon", 0.25}},
                   {eval.input(3), eval.input(4)});
}

TEST(NormShapes, EmptyTensorsRun) {
  for (const LayerSpec& spec :
       {LayerSpec{"layer_norm", {{{0, 4}}}},
        LayerSpec{"layer_norm", {{{3, 0}}}, {{"statistics", whole(1)}}},
        LayerSpec{"instance_norm", {{{2, 0, 3}}}}, LayerSpec{"batch_norm_training", {{{0, 2, 3}}}},
        LayerSpec{"layer_norm_backward", {{{0, 4}}, {{0, 4}}, {{0}}, {{0}}, {{4}}}},
        LayerSpec{"rms_norm_backward", {{{3, 0}}, {{3, 0}}, {{3}}, {{0}}}}}) {
    LayerBench bench(test_backend(), spec);
    bench.run();
    EXPECT_EQ(bench.judge().verdict, Verdict::kRounding) << spec.op;
  }
}

TEST(NormShapes, NameTheLayerAndTheCause) {
  const OperandSpec x{{2, 6, 5}};
  const std::vector<OperandSpec> saved{x, x, {{12}}, {{12}}};
  const std::vector<std::pair<LayerSpec, const char*>> refused{
      {{"layer_norm", {x, {{6}}}}, "do not broadcast"},
      {{"layer_norm", {x, {{3, 1, 1, 5}}}}, "without enlarging"},
      {{"layer_norm", {x}, {{"epsilon", -1.0}}}, "'epsilon' is -1"},
      {{"layer_norm", {x}, {{"statistics_dtype", "int8"}}}, "expected one of: float64"},
      {{"rms_norm", {x, {{5}}, {{5}}}}, "at most 2 operands"},
      {{"group_norm", {x}, {{"groups", whole(4)}}}, "6 channels do not make 4 equal groups"},
      {{"instance_norm", {x, {{5}}}}, "the scale, must be floats of shape 6"},
      {{"batch_norm_training", {{{6}}}}, "a batch axis and a channel axis"},
      {{"batch_norm_backward", saved}, "the mean, must hold 6 floats"},
      {{"layer_norm_backward", saved, {{"gradients", list({0, 0, 0})}}}, "at least one 1"},
      {{"rms_norm_backward", {x, x, {{12}}}, {{"gradients", list({1, 0, 1})}}}, "it has no bias"},
  };
  for (const auto& row : refused) {
    EXPECT_TRUE(
        fails_with([&] { LayerBench(test_backend(), row.first); }, {"layer 'tested'", row.second}));
  }
}

}  // namespace
}  // namespace firstdiff::testing
