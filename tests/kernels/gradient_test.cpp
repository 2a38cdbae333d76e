// The backward ops against the forward ones, and what the referee says of their faults.
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "kernels/core/views.h"
#include "kernels/referee/judging/referee.h"
#include "tests/support/files.h"
#include "tests/support/op_cases.h"

namespace firstdiff::testing {
namespace {

double inner_product_of(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// Compares a gradient with the central difference of dy . y along a direction.
void expect_slope(LayerBench& forward, size_t operand, const std::vector<double>& dy,
                  const std::vector<double>& gradient) {
  constexpr double kStep = 1e-6;
  const View& input = forward.input(operand);
  const std::vector<double> start = forward.read(input);
  ASSERT_EQ(gradient.size(), start.size());
  std::vector<double> direction(start.size());
  for (size_t i = 0; i < start.size(); ++i) direction[i] = std::sin(static_cast<double>(i * i + 1));
  const auto loss = [&](double step) {
    forward.change(input,
                   [&](double /*old*/, int64_t i) { return start[i] + step * direction[i]; });
    forward.run();
    return inner_product_of(dy, forward.read(forward.output()));
  };
  const double slope = (loss(kStep) - loss(-kStep)) / (2 * kStep);
  forward.write(input, start);
  EXPECT_GT(magnitude(slope), 1e-3);
  EXPECT_NEAR(inner_product_of(gradient, direction), slope, 1e-6) << "operand " << operand;
}

/// Runs a backward op on a generated dy and copies of a forward layer's tensors.
std::unique_ptr<LayerBench> backward_of(const LayerBench& forward, LayerSpec spec,
                                        const std::vector<View>& saved) {
  spec.operands = {{shape_of(forward.output()), normal(0, 1)}};
  for (const View& view : saved) spec.operands.push_back({shape_of(view), constant(0), view.dtype});
  auto backward = std::make_unique<LayerBench>(test_backend(), spec, forward.output().dtype, 1);
  for (size_t i = 0; i < saved.size(); ++i) {
    backward->write(backward->input(i + 1), forward.read(saved[i]));
  }
  backward->run();
  return backward;
}

TEST(Gradients, OfConvolutionsMatchDifferences) {
  const Attributes strided{{"strides", list({2, 3})}, {"pads", list({1, 0, 2, 1})}};
  for (const LayerSpec& spec :
       Cases{{"conv", {{{2, 4, 9, 9}}, {{16, 4, 3, 2}}, {{16}}}, strided},
             {"conv",
              {{{2, 4, 5, 6, 7}}, {{6, 2, 2, 3, 1}}, {{6}}},
              {{"groups", whole(2)}, {"dilations", list({2, 1, 1})}}},
             {"conv_transpose", {{{2, 4, 4, 3}}, {{4, 5, 3, 2}}, {{5}}}, strided},
             // Output padding with room for more windows, within the padding and beyond it.
             {"conv_transpose",
              {{{2, 4, 5, 5}}, {{4, 3, 2, 2}}, {{6}}},
              {{"groups", whole(2)},
               {"dilations", whole(3)},
               {"pads", list({1, 2})},
               {"output_padding", list({2, 1})}}}}) {
    SCOPED_TRACE(spec.op + shape_text(spec.operands[1].shape));
    LayerBench forward(test_backend(), spec, DType::kFloat64);
    Attributes attributes = spec.attributes;
    attributes["transposed"] = whole(spec.op == "conv" ? 0 : 1);
    const auto backward = backward_of(forward, {"conv_backward", {}, attributes},
                                      {forward.input(0), forward.input(1)});
    for (size_t i = 0; i < 3; ++i) {
      expect_slope(forward, i, backward->read(backward->input(0)),
                   backward->read(backward->output(i)));
    }
  }
}

TEST(Gradients, OfOtherOpsMatchDifferences) {
  const OperandSpec image{{2, 3, 7, 8}, normal(0, 2)};
  const auto window = [](Attributes more) {
    more.insert({{"kernel", list({3, 2})}, {"strides", list({2, 1})}, {"pads", whole(1)}});
    return more;
  };
  for (const auto& [op, attributes] : std::vector<std::pair<std::string, Attributes>>{
           {"max_pool", window({{"dilations", whole(2)}})},
           {"max_pool", window({{"plane_indices", whole(1)}, {"ceil_mode", whole(1)}})},
           {"avg_pool", window({})},
           {"avg_pool", window({{"count_include_pad", whole(1)}, {"dilations", whole(2)}})},
           {"avg_pool", window({{"divisor_override", whole(5)}})},
           {"adaptive_max_pool", {{"sizes", list({3, 5})}}},
           {"adaptive_avg_pool", {{"sizes", list({3, 11})}}},
           {"softmax", {{"axis", whole(1)}}},
           {"log_softmax", {{"axis", whole(2)}, {"flatten", whole(1)}}},
           {"relu", {}},
           {"sigmoid", {}},
           {"tanh", {}},
           {"silu", {}},
           {"gelu", {}},
           {"gelu", {{"approximate", "tanh"}}}}) {
    SCOPED_TRACE(op);
    LayerSpec spec{op, {image}, attributes};
    if (op.ends_with("max_pool")) spec.attributes["indices"] = whole(1);
    LayerBench forward(test_backend(), spec, DType::kFloat64);
    forward.run();
    const bool from_result = op.ends_with("softmax") || op == "sigmoid" || op == "tanh";
    std::vector<View> saved{from_result ? forward.output() : forward.input(0)};
    if (op.ends_with("max_pool")) saved.push_back(forward.output(1));
    const auto backward = backward_of(forward, {op + "_backward", {}, attributes}, saved);
    expect_slope(forward, 0, backward->read(backward->input(0)),
                 backward->read(backward->output()));
    EXPECT_EQ(backward->judge().verdict, Verdict::kRounding);
  }
}

/// Moves one element by 0.1% of the output's RMS.
void nudge_element(const LayerBench& bench, size_t output, int64_t target) {
  std::vector<double> values = bench.read(bench.output(output));
  values.at(target) +=
      1e-3 * std::sqrt(inner_product_of(values, values) / static_cast<double>(values.size()));
  bench.write(bench.output(output), values);
}

TEST(Gradients, ASmallFaultIsNamedInEachOutputAndFromEvidence) {
  for (const LayerSpec& spec : gradient_cases()) {
    LayerBench bench(test_backend(), spec);
    for (int64_t output = 0; output < std::ssize(bench.call().outputs); ++output) {
      SCOPED_TRACE(text("{}, output {}", spec.op, output));
      bench.run();
      const Place place{output, bench.output(output).count() / 2};
      nudge_element(bench, output, place.position);
      Finding finding = bench.judge(Method::kUnknown);
      ASSERT_EQ(finding.verdict, Verdict::kWrong) << finding_text(finding);
      EXPECT_EQ(finding.failing, 1);
      EXPECT_EQ(finding.first_failures.at(0).place, place);
      EXPECT_EQ(finding.worst.value().place, place);

      Call without_data = bench.call();
      for (auto* views : {&without_data.inputs, &without_data.outputs}) {
        for (View& view : *views) view.data = nullptr;
      }
      const JudgedElement again = recompute_from_evidence(without_data, finding).value();
      EXPECT_EQ(again.place, place);
      EXPECT_EQ(again.value, finding.first_failures.at(0).value);
      EXPECT_EQ(again.reference, finding.first_failures.at(0).reference);
      for (const OperandExcerpt& excerpt : finding.evidence) {
        const auto inputs = std::ssize(bench.call().inputs);
        const View& view = excerpt.operand < inputs ? bench.input(excerpt.operand)
                                                    : bench.output(excerpt.operand - inputs);
        EXPECT_EQ(excerpt.bits.back(), view.bits(excerpt.offsets.back()));
      }
    }
  }
}

TEST(Gradients, Tf32InAWeightGradientIsNamedUnlessPermitted) {
  LayerBench bench(test_backend(), {"conv_backward",
                                    {{{2, 16, 8, 8}}, {{2, 4, 8, 8}}, {{16, 4, 3, 3}}},
                                    {{"pads", whole(1)}, {"gradients", list({0, 1, 0})}}});
  const std::vector<double> x = bench.read(bench.input(1));
  const std::vector<double> dy = bench.read(bench.input(0));
  for (const size_t i : {0, 1}) {
    bench.change(bench.input(i),
                 [](double value, int64_t /*at*/) { return round_to(tf32_format(), value); });
  }
  bench.run();
  bench.write(bench.input(0), dy);
  bench.write(bench.input(1), x);
  for (const bool permitted : {false, true}) {
    bench.layer().permissions.tf32 = permitted;
    const Finding finding = bench.judge(Method::kUnknown);
    EXPECT_EQ(finding.verdict, permitted ? Verdict::kRounding : Verdict::kPrecision);
    EXPECT_EQ(finding.precision, "tf32");
  }
}

TEST(Gradients, TransformsSpreadErrorsOverTheTapsOfOneFilterAndChannel) {
  // In images of one pixel only the middle tap has terms.
  LayerBench bench(test_backend(), {"conv_weight_gradient",
                                    {{{32, 8, 1, 1}}, {{32, 4, 1, 1}}},
                                    {{"kernel", whole(3)}, {"pads", whole(1)}}});
  bench.change(bench.input(1), [](double x, int64_t at) { return at % 4 == 0 ? x : x / 1e4; });
  const auto verdict = [&](int64_t corner, Method method) {
    bench.run();
    bench.change(bench.output(), [&](double y, int64_t at) { return at == corner ? 2e-6 : y; });
    return bench.judge(method).verdict;
  };
  EXPECT_EQ(verdict(0, Method::kDirect), Verdict::kWrong);
  for (const Method method : {Method::kWinograd, Method::kFft}) {
    EXPECT_EQ(verdict(0, method), Verdict::kRounding);
    EXPECT_EQ(verdict(9, method), Verdict::kWrong);
  }
}

TEST(Gradients, TapsAndImagesMayBeAddedInA16BitOutput) {
  constexpr double kStep = 0x1p-7;
  constexpr double kFactor = 1 + 9 * kStep;
  // In element 1 of each, two pieces nearly cancel. Exactly they leave kStep * kFactor.
  const LayerSpec taps{"conv_transpose", {{{1, 1, 2}}, {{1, 1, 2}, constant(kFactor)}}};
  const LayerSpec images{"conv_weight_gradient",
                         {{{2, 1, 1}}, {{2, 1, 2}, constant(kFactor)}},
                         {{"kernel", whole(2)}}};
  for (const LayerSpec& spec : {taps, images}) {
    LayerBench bench(test_backend(), spec, DType::kBFloat16);
    bench.write(bench.input(0), {-1, 1 + kStep});
    bench.run();
    for (const double value : {kStep, 1.03125 * kStep}) {
      bench.change(bench.output(), [&](double y, int64_t at) { return at == 1 ? value : y; });
      EXPECT_EQ(bench.judge().verdict == Verdict::kRounding, value == kStep) << spec.op;
    }
  }
}

TEST(Gradients, RunsOfPixelsMayBeAddedInA16BitOutput) {
  LayerBench bench(test_backend(), {"conv_transpose", {{{1, 8, 12, 13}}, {{8, 4, 3, 3}}}},
                   DType::kFloat16);
  LayerBench wide(test_backend(), {"conv_transpose", {{{1, 8, 12, 13}}, {{8, 4, 3, 3}}}},
                  DType::kFloat64);
  const std::vector<double> x = bench.read(bench.input(0));
  wide.write(wide.input(1), bench.read(bench.input(1)));
  const auto share = [&](int64_t first, int64_t end) {
    wide.change(wide.input(0), [&](double /*old*/, int64_t at) {
      return at % 156 >= first && at % 156 < end ? x[at] : 0;
    });
    wide.run();
    return wide.read(wide.output());
  };
  for (const int64_t run : {128, 100}) {
    const std::array pieces{share(0, run), share(run, 156)};
    bench.change(bench.output(), [&](double /*old*/, int64_t at) {
      return round_to(format_of(DType::kFloat16), pieces[0][at]) + pieces[1][at];
    });
    const Finding finding = bench.judge();
    EXPECT_EQ(finding.verdict, run == 128 ? Verdict::kRounding : Verdict::kPrecision)
        << finding_text(finding);
    EXPECT_EQ(finding.precision, run == 128 ? "" : "fp16 partial sums");
    EXPECT_EQ(bench.judge(Method::kUnknown).verdict, Verdict::kRounding);
  }
}

TEST(Gradients, AnIndexOutsideItsWindowCannotBeJudged) {
  const Attributes window{{"kernel", whole(2)}, {"strides", whole(2)}, {"plane_indices", whole(1)}};
  LayerBench bench(
      test_backend(),
      {"max_pool_backward", {{{1, 2, 2}}, {{1, 2, 4}}, {{1, 2, 2}, {}, DType::kInt64}}, window});
  bench.write(bench.input(2), {1, 2, 0, 3});
  bench.run();
  EXPECT_EQ(bench.judge().verdict, Verdict::kRounding);
  for (const double stray : {-1, 2, 4}) {
    bench.write(bench.input(2), {1, 2, stray, 3});
    const Finding finding = bench.judge();
    EXPECT_EQ(finding.verdict, Verdict::kIncomplete);
    EXPECT_TRUE(finding.note.starts_with("element [0, 1, 0] cannot be judged")) << finding.note;
  }
}

TEST(Gradients, ShapeRulesNameTheCause) {
  const OperandSpec x{{1, 3, 8, 8}};
  const OperandSpec w{{4, 3, 3, 3}};
  const OperandSpec pooled{{1, 3, 7, 7}};
  const std::vector<std::pair<LayerSpec, const char*>> refused{
      {{"conv_backward", {x, x, w}}, "dy must have the shape of the forward result, 1x4x6x6"},
      {{"conv_backward", {{{1, 4, 6, 6}}, x, w}, {{"gradients", whole(0)}}}, "asks for none"},
      {{"conv_backward",
        {{{1, 3, 12, 12}}, {{1, 4, 8, 8}}, w},
        {{"transposed", whole(1)}, {"pads", whole(-1)}}},
       "may not be negative"},
      {{"conv_weight_gradient", {{{4}}, x}, {{"kernel", whole(3)}}}, "as many dimensions"},
      {{"max_pool_backward", {pooled, x, pooled}, {{"kernel", whole(2)}}}, "indices must be int64"},
      {{"adaptive_avg_pool", {{{1, 3, 0}}}, {{"sizes", whole(2)}}}, "needs 1 to 2^31 elements"},
      {{"softmax_backward", {pooled, x}}, "dy must have the shape"},
      {{"softmax", {x}, {{"out_dtype", "int8"}}}, "'out_dtype' is 'int8'"},
  };
  for (const auto& row : refused) {
    EXPECT_TRUE(
        fails_with([&] { LayerBench(test_backend(), row.first); }, {"layer 'tested'", row.second}));
  }
}

}  // namespace
}  // namespace firstdiff::testing
