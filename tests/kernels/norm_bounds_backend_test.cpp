// The normalisations' allowed errors: honest float32 formulas pass, and faulty ones do not.
#include <gtest/gtest.h>

#include <cmath>

#include "tests/support/op_cases.h"

namespace firstdiff::testing {
namespace {

enum class VarianceBy { kTwoPasses, kWelford, kSquares, kUnbiased };

struct NormFormula {
  VarianceBy variance = VarianceBy::kTwoPasses;
  bool folded = false;  ///< x * gain + (bias - mean * gain)
  float epsilon = 1e-5F;
};

std::vector<float> floats_of(const LayerBench& bench, size_t input) {
  const std::vector<double> values = bench.read(bench.input(input));
  return {values.begin(), values.end()};
}

std::pair<float, float> mean_and_variance(std::span<const float> row, VarianceBy way) {
  const auto length = static_cast<float>(row.size());
  float mean = 0;
  float squares = 0;
  if (way == VarianceBy::kWelford) {
    for (float seen = 0; const float x : row) {
      const float step = x - mean;
      mean += step / ++seen;
      squares += step * (x - mean);
    }
    return {mean, squares / length};
  }
  for (const float x : row) mean += x;
  mean /= length;
  const float centre = way == VarianceBy::kSquares ? 0 : mean;
  for (const float x : row) squares += (x - centre) * (x - centre);
  if (way == VarianceBy::kSquares) return {mean, std::max(squares / length - mean * mean, 0.0F)};
  return {mean, squares / (way == VarianceBy::kUnbiased ? length - 1 : length)};
}

LayerSpec layer_norm_of(int64_t length, const Recipe& data) {
  return {"layer_norm", {{{4, length}, data}, {{length}, uniform(0.5, 1.5)}, {{length}}}};
}

void normalise_in_float32(const LayerBench& bench, const NormFormula& formula) {
  const std::vector<float> x = floats_of(bench, 0);
  const std::vector<float> scale = floats_of(bench, 1);
  const std::vector<float> bias = floats_of(bench, 2);
  std::vector<double> y;
  for (size_t start = 0; start < x.size(); start += scale.size()) {
    const auto row = std::span(x).subspan(start, scale.size());
    const auto [mean, variance] = mean_and_variance(row, formula.variance);
    for (size_t i = 0; i < row.size(); ++i) {
      const float gain = scale[i] / std::sqrt(variance + formula.epsilon);
      y.push_back(formula.folded ? row[i] * gain + (bias[i] - mean * gain)
                                 : (row[i] - mean) * gain + bias[i]);
    }
  }
  bench.write(bench.output(), y);
}

void expect_only_this_element_wrong(const LayerBench& bench, size_t output, double error) {
  const int64_t target = bench.output(output).count() - 2;
  bench.change(bench.output(output),
               [&](double y, int64_t position) { return position == target ? y + error : y; });
  const Finding finding = bench.judge(Method::kUnknown);
  ASSERT_EQ(finding.verdict, Verdict::kWrong) << finding_text(finding);
  EXPECT_EQ(finding.failing, 1);
  EXPECT_EQ(finding.first_failures.at(0).place, (Place{static_cast<int64_t>(output), target}));
}

TEST(NormBounds, HonestFormulasPass) {
  for (const Recipe& data : {normal(0, 1), normal(100, 1), normal(1000, 1), constant(0.7),
                             constant(1000.1), normal(0, 1e-40), normal(0, 1e20)}) {
    for (const int64_t length : {1, 3, 1500}) {
      for (const NormFormula& formula :
           {NormFormula{}, {VarianceBy::kTwoPasses, true}, {VarianceBy::kWelford, true}}) {
        const LayerBench bench(test_backend(), layer_norm_of(length, data));
        normalise_in_float32(bench, formula);
        const Finding finding = bench.judge();
        EXPECT_EQ(finding.verdict, Verdict::kRounding) << finding_text(finding);
      }
    }
  }
}

TEST(NormBounds, OnePassVarianceIsForRecordingsAndHidesNoElement) {
  const LayerBench bench(test_backend(), layer_norm_of(256, normal(100, 1)));
  normalise_in_float32(bench, {VarianceBy::kSquares});
  EXPECT_EQ(bench.judge().verdict, Verdict::kWrong);
  const Finding finding = bench.judge(Method::kUnknown);
  EXPECT_EQ(finding.verdict, Verdict::kRounding) << finding_text(finding);
  EXPECT_NE(finding.note.find("E[x^2] - mean^2"), std::string::npos);
  expect_only_this_element_wrong(bench, 0, 0.01);
}

TEST(NormBounds, WrongFormulasFail) {
  const std::vector<std::pair<LayerSpec, NormFormula>> faults{
      {layer_norm_of(768, normal(0, 1)), {VarianceBy::kUnbiased}},
      {layer_norm_of(256, normal(10000, 1)), {VarianceBy::kSquares}},  // Nothing is left of it.
      {layer_norm_of(64, normal(0, 0.1)), {.epsilon = 1e-6F}}};
  for (const auto& [spec, formula] : faults) {
    const LayerBench bench(test_backend(), spec);
    normalise_in_float32(bench, formula);
    EXPECT_EQ(bench.judge(Method::kUnknown).verdict, Verdict::kWrong);
  }
  const LayerBench half(test_backend(), layer_norm_of(8, normal(0, 1)), DType::kBFloat16);
  normalise_in_float32(half, {VarianceBy::kUnbiased});
  EXPECT_EQ(half.judge(Method::kUnknown).verdict, Verdict::kWrong);
}

TEST(NormBounds, WideStatisticsAreOwedOnlyTheInputsArithmetic) {
  LayerBench bench(
      test_backend(),
      {"rms_norm", {{{9, 30}}}, {{"statistics", whole(1)}, {"statistics_dtype", "float64"}}});
  bench.run();
  bench.change(bench.output(1), [](double y, int64_t) { return static_cast<float>(y); });
  EXPECT_EQ(bench.judge().verdict, Verdict::kRounding);
}

LayerSpec layer_norm_backward_of(int64_t rows, int64_t length, const Recipe& data) {
  const OperandSpec mean{{rows}, constant(data.a)};
  const OperandSpec rstd{{rows}, uniform(0.9, 1.1)};
  return {"layer_norm_backward",
          {{{rows, length}}, {{rows, length}, data}, mean, rstd, {{length}}}};
}

/// dx = a * dy + b * x + c, from sums over x itself. A weight of 0 drops the term of b or of c.
void differentiate_in_float32(LayerBench& bench, float slope_weight, float shift_weight) {
  bench.run();
  const std::vector<float> dy = floats_of(bench, 0);
  const std::vector<float> x = floats_of(bench, 1);
  const std::vector<float> means = floats_of(bench, 2);
  const std::vector<float> rstds = floats_of(bench, 3);
  const std::vector<float> scale = floats_of(bench, 4);
  const size_t length = scale.size();
  std::vector<double> dx;
  for (size_t row = 0; row < means.size(); ++row) {
    const auto g = [&](size_t i) { return dy[row * length + i] * scale[i]; };
    float total = 0;
    float products = 0;
    for (size_t i = 0; i < length; ++i) {
      total += g(i);
      products += g(i) * x[row * length + i];
    }
    const float r = rstds[row];
    const float share = r / static_cast<float>(length);
    const float b = slope_weight * (total * means[row] - products) * r * r * share;
    const float c = -b * means[row] - shift_weight * total * share;
    for (size_t i = 0; i < length; ++i) dx.push_back(r * g(i) + b * x[row * length + i] + c);
  }
  bench.write(bench.output(), dx);
}

TEST(NormBounds, TheExpandedGradientPassesOnlyWithAllItsTerms) {
  for (const Recipe& data : {normal(0, 1), normal(100, 1), normal(1000, 1), constant(1000.1)}) {
    LayerBench bench(test_backend(), layer_norm_backward_of(3, 1500, data));
    differentiate_in_float32(bench, 1, 1);
    EXPECT_EQ(bench.judge().verdict, Verdict::kRounding) << finding_text(bench.judge());
  }
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
    for (const float slope_weight : {0.0F, 1.0F}) {
      LayerBench bench(test_backend(), layer_norm_backward_of(4, 256, normal(0, 1)), dtype);
      differentiate_in_float32(bench, slope_weight, 1 - slope_weight);
      EXPECT_EQ(bench.judge(Method::kUnknown).verdict, Verdict::kWrong);
    }
  }
}

TEST(NormBounds, AThousandthOfTheRmsIsFoundInEachOutput) {
  for (const LayerSpec& spec :
       {LayerSpec{"batch_norm_training", {{{4, 2, 1024}}}}, layer_norm_of(2048, normal(0, 1)),
        layer_norm_backward_of(1100, 8, normal(0, 1))}) {
    LayerBench bench(test_backend(), spec);
    for (size_t output = 0; output < bench.call().outputs.size(); ++output) {
      bench.run();
      double squares = 0;
      for (const double y : bench.read(bench.output(output))) squares += y * y;
      const auto count = static_cast<double>(bench.output(output).count());
      expect_only_this_element_wrong(bench, output, std::sqrt(squares / count) / 1000);
    }
  }
}

/// Each of two threads keeps its part of the bias gradient in x's dtype.
void sum_bias_gradient_in_16_bits(const LayerBench& bench) {
  const std::vector<double> dy = bench.read(bench.input(0));
  const auto length = static_cast<size_t>(bench.output().count());
  std::vector<double> parts(2 * length);
  for (size_t i = 0; i < dy.size(); ++i) {
    double& part = parts[i / (dy.size() / 2) * length + i % length];
    part = round_to(format_of(bench.input(1).dtype), part + dy[i]);
  }
  bench.change(bench.output(), [&](double, int64_t i) { return parts[i] + parts[length + i]; });
}

TEST(NormBounds, ARunningSumIn16BitsNeedsPermission) {
  const std::vector<std::tuple<DType, const char*, int64_t, Recipe>> sums{
      {DType::kBFloat16, "bfloat16", 1024, normal(0, 1)},
      {DType::kBFloat16, "float32", 1024, normal(0, 1)},
      // In one sum of all these, the roundings up and down would happen to cancel.
      {DType::kFloat16, "float32", 192, constant(106 * 0x1p-24)}};
  for (const auto& [dtype, result, rows, dy] : sums) {
    SCOPED_TRACE(text("{} rows into {}", rows, result));
    LayerSpec spec = layer_norm_backward_of(rows, 16, normal(0, 1));
    spec.operands[0].recipe = dy;
    spec.attributes = {{"gradients", list({0, 0, 1})}, {"parameter_dtype", result}};
    LayerBench bench(test_backend(), spec, dtype);
    sum_bias_gradient_in_16_bits(bench);
    if (dy.distribution == Distribution::kNormal) {
      EXPECT_EQ(bench.judge().precision, "bf16 accumulation") << finding_text(bench.judge());
    }
    EXPECT_NE(bench.judge().verdict, Verdict::kRounding);
    const Finding recorded = bench.judge(Method::kUnknown);
    EXPECT_EQ(recorded.verdict, Verdict::kRounding) << finding_text(recorded);
    EXPECT_EQ(recorded.note, "its errors are those of a running sum in 16 bits");
    bench.layer().permissions.reduced_reduction = true;
    EXPECT_EQ(bench.judge().verdict, Verdict::kRounding);
    bench.change(bench.output(), [](double y, int64_t) { return y * 0.8; });
    EXPECT_EQ(bench.judge().verdict, Verdict::kWrong);
  }
}

}  // namespace
}  // namespace firstdiff::testing
