#include "kernels/referee/judging/referee.h"

#include <gtest/gtest.h>

#include "kernels/reference/arithmetic.h"
#include "tests/support/files.h"
#include "tests/support/layer_bench.h"

namespace firstdiff::testing {
namespace {

LayerSpec small_conv() {
  return {"conv", {{{6, 16, 8, 8}}, {{8, 16, 3, 3}}, {{8}}}, {{"pads", int64_t{1}}}};
}
constexpr int64_t kItem = int64_t{8} * 8 * 8;

/// Runs on operands that were narrowed, and puts the true ones back.
void run_narrowed(LayerBench& bench, Narrowing::Way way, FloatFormat format) {
  const std::array saved{bench.read(bench.input(0)), bench.read(bench.input(1))};
  const Narrowing narrowing{way, format};
  for (size_t i = 0; i < 2; ++i) {
    bench.change(bench.input(i), [&](double x, int64_t /*position*/) { return narrowing.of(x); });
  }
  bench.run({.workspace_bytes = 0});
  for (size_t i = 0; i < 2; ++i) bench.write(bench.input(i), saved[i]);
}

/// A product of two matrices with a running sum in `format`.
void multiply_in(const LayerBench& bench, FloatFormat format, int64_t at_once = 1) {
  const std::vector<double> a = bench.read(bench.input(0));
  const std::vector<double> b = bench.read(bench.input(1));
  const int64_t depth = bench.input(1).shape[0];
  const int64_t columns = bench.input(1).shape[1];
  bench.change(bench.output(), [&](double /*old*/, int64_t position) {
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) {
      sum += a[position / columns * depth + k] * b[k * columns + position % columns];
      if ((k + 1) % at_once == 0) sum = round_to(format, sum);
    }
    return sum;
  });
}

TEST(Referee, Tf32IsRoundingOnlyWhereItIsAllowed) {
  for (const Narrowing::Way way :
       {Narrowing::kNearestEven, Narrowing::kNearestAway, Narrowing::kTruncated}) {
    LayerBench bench(test_backend(), small_conv());
    run_narrowed(bench, way, tf32_format());
    for (const bool allowed : {false, true}) {
      bench.layer().permissions.tf32 = allowed;
      const Finding finding = bench.judge();
      EXPECT_EQ(finding.verdict, allowed ? Verdict::kRounding : Verdict::kPrecision)
          << finding_text(finding);
      EXPECT_EQ(finding.precision, "tf32");
    }
  }
}

TEST(Referee, Tf32IsNotNamedWhereItDidNotRun) {
  LayerBench bench(test_backend(), small_conv());
  bench.run({.workspace_bytes = 0});
  bench.layer().permissions.tf32 = true;
  EXPECT_EQ(bench.judge().precision, "");
}

TEST(Referee, NamesTheHalfPrecisionThatRan) {
  for (const auto& [dtype, name] :
       {std::pair{DType::kFloat16, "fp16"}, {DType::kBFloat16, "bf16"}}) {
    LayerBench bench(test_backend(), small_conv());
    const FloatFormat format = format_of(dtype);
    run_narrowed(bench, Narrowing::kNearestEven, format);
    bench.change(bench.output(),
                 [&](double y, int64_t /*position*/) { return round_to(format, y); });
    const Finding finding = bench.judge();
    EXPECT_EQ(finding.verdict, Verdict::kPrecision) << finding_text(finding);
    EXPECT_EQ(finding.precision, name);
  }
}

TEST(Referee, HalfAccumulationIsAPrecisionFault) {
  const LayerBench bench(test_backend(), {"matmul", {{{16, 1024}}, {{1024, 16}}}}, DType::kFloat16);
  multiply_in(bench, format_of(DType::kFloat16));
  const Finding finding = bench.judge();
  EXPECT_EQ(finding.verdict, Verdict::kPrecision) << finding_text(finding);
  EXPECT_EQ(finding.precision, "fp16 accumulation");
}

TEST(Referee, TwoPartialSumsIn16BitsAreRoundingWhereTheyArePermitted) {
  LayerBench bench(test_backend(),
                   {"matmul", {{{48, 27}, uniform(0, 1)}, {{27, 64}, uniform(0, 0.2)}}},
                   DType::kBFloat16);
  multiply_in(bench, format_of(DType::kBFloat16), 16);
  EXPECT_EQ(bench.judge().verdict, Verdict::kPrecision);
  bench.layer().permissions.reduced_reduction = true;
  EXPECT_EQ(bench.judge().verdict, Verdict::kRounding) << finding_text(bench.judge());
}

TEST(Referee, SmallFaultsAreNotExcusedAsLowerPrecision) {
  for (const Method method : {Method::kDirect, Method::kUnknown}) {
    LayerBench bench(test_backend(), small_conv());
    bench.run({.workspace_bytes = 0});
    // The outputs are about 12, so this is well within TF32's and Winograd's errors.
    bench.change(bench.output(),
                 [](double y, int64_t position) { return position == 700 ? y + 8e-4 : y; });
    const Finding finding = bench.judge(method);
    ASSERT_EQ(finding.verdict, Verdict::kWrong) << finding_text(finding);
    EXPECT_EQ(finding.first_failures.at(0).place.position, 700);
  }
}

TEST(Referee, LooseBoundsExcuseNoSystematicFault) {
  const std::vector<LayerSpec> layers{
      {"conv",
       {{{1, 64, 8, 8}}, {{16, 64, 5, 5}, normal(0, 0.02)}},
       {{"pads", int64_t{2}}},
       {.tf32 = true}},
      {"matmul", {{{16, 4096}}, {{4096, 16}, normal(0, 0.02)}}},
      {"softmax", {{{8, 64}, normal(70, 2)}}},
      {"tanh", {{{512}, normal(0, 0.002)}}},
  };
  for (const LayerSpec& spec : layers) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
      for (const double factor : {0.0, 1.07}) {
        LayerBench bench(test_backend(), spec, dtype);
        bench.run({.workspace_bytes = 0});
        bench.change(bench.output(), [&](double y, int64_t /*position*/) { return y * factor; });
        const Finding finding = bench.judge(Method::kUnknown);
        EXPECT_EQ(finding.verdict, Verdict::kWrong)
            << spec.op << " " << factor << finding_text(finding);
      }
    }
  }
}

TEST(Referee, WinogradsBoundsDoNotHideTf32) {
  LayerBench bench(test_backend(), {"conv", {{{1, 64, 8, 8}}, {{16, 64, 5, 5}}}});
  run_narrowed(bench, Narrowing::kNearestAway, tf32_format());
  EXPECT_EQ(bench.judge(Method::kUnknown).verdict, Verdict::kPrecision);
}

TEST(Referee, NamesTheTermsThatAreMissing) {
  const std::vector<std::tuple<LayerSpec, std::function<bool(int64_t)>, const char*>> cases{
      {{"matmul", {{{16, 4096}}, {{4096, 16}}}},
       [](int64_t at) { return at / 16 >= 4093; },
       "the last 3 of its 4096 terms"},
      {small_conv(), [](int64_t at) { return at / 9 % 16 == 5; }, "without input channel 5"},
      {small_conv(), [](int64_t at) { return at % 9 == 4; }, "without tap 4"},
  };
  for (const auto& row : cases) {
    LayerBench bench(test_backend(), std::get<0>(row), DType::kFloat16);
    const std::vector<double> weights = bench.read(bench.input(1));
    bench.change(bench.input(1),
                 [&](double w, int64_t at) { return std::get<1>(row)(at) ? 0 : w; });
    bench.run({.workspace_bytes = 0});
    bench.write(bench.input(1), weights);
    EXPECT_TRUE(mentions(finding_text(bench.judge()), {"wrong", std::get<2>(row)}));
  }
}

TEST(Referee, ANanThatOnlyAnUnknownAlgorithmCouldSpreadIsNotAPass) {
  LayerBench bench(test_backend(), small_conv());
  bench.change(bench.input(0), [](double x, int64_t at) { return at == 0 ? kNaN : x; });
  bench.run({.workspace_bytes = 0});
  EXPECT_EQ(bench.judge(Method::kUnknown).verdict, Verdict::kRounding);
  bench.change(bench.output(), [](double y, int64_t at) { return at < kItem ? kNaN : y; });
  EXPECT_EQ(bench.judge(Method::kUnknown).verdict, Verdict::kIncomplete);
  EXPECT_EQ(bench.judge(Method::kDirect).verdict, Verdict::kWrong);
  EXPECT_EQ(bench.judge(Method::kFft).verdict, Verdict::kRounding);
}

TEST(Referee, RoundingsThatLeanOneWayAreHonest) {
  const LayerBench bench(test_backend(),
                         {"matmul", {{{16, 40000}, constant(0.3)}, {{40000, 16}, constant(0.7)}}});
  multiply_in(bench, format_of(DType::kFloat32));
  const double exact = 40000 * static_cast<double>(0.3F) * static_cast<double>(0.7F);
  ASSERT_GT(magnitude(bench.read(bench.output())[0] / exact - 1), kNoiseMultiple * 200 * 0x1p-24);
  EXPECT_EQ(bench.judge().verdict, Verdict::kRounding);
}

TEST(Referee, ADroppedTailOfOnesIsWrongInEveryPrecision) {
  LayerSpec spec{"matmul",
                 {{{16, 11528}, constant(1)}, {{11528, 16}, constant(1)}},
                 {{"out_dtype", "float32"}},
                 {.tf32 = true}};
  for (const DType dtype : {DType::kFloat16, DType::kFloat32}) {
    const LayerBench bench(test_backend(), spec, dtype);
    bench.change(bench.output(), [](double /*old*/, int64_t /*position*/) { return 11521; });
    EXPECT_TRUE(mentions(finding_text(bench.judge()), {"wrong", "the last 7 of its 11528 terms"}));
  }
}

TEST(Referee, AcceptsTheOverflowAndNanThatFloat64Gives) {
  LayerBench bench(test_backend(), {"mul", {{{4}}, {{4}}}}, DType::kFloat16);
  bench.write(bench.input(0), {1, 300, kNaN, kInfinity});
  bench.write(bench.input(1), {2, 300, 1, 0});
  bench.run();
  const Finding finding = bench.judge();
  EXPECT_EQ(finding.verdict, Verdict::kRounding) << finding_text(finding);
  EXPECT_EQ(finding.first_nonfinite, (Place{0, 1}));
  for (const std::vector<double>& wrong : {std::vector{kNaN, kInfinity, kNaN, kNaN},
                                           {2, 65504, kNaN, kNaN},
                                           {2, -kInfinity, kNaN, kNaN},
                                           {2, kInfinity, 0, kNaN}}) {
    bench.write(bench.output(), wrong);
    EXPECT_EQ(bench.judge().failing, 1);
  }
}

TEST(Referee, ACopyMustBeExact) {
  const LayerBench bench(test_backend(), {"copy", {{{1}, constant(1)}}});
  bench.write(bench.output(), {1 - 0x1p-24});
  EXPECT_EQ(bench.judge().verdict, Verdict::kWrong);
}

TEST(Referee, TiesMayBeBrokenEitherWay) {
  const LayerBench bench(test_backend(), {"arg_max", {{{4}}}});
  bench.write(bench.input(0), {1, 5, 5, 2});
  for (const int index : {0, 1, 2, 3, 4}) {
    bench.write(bench.output(), {static_cast<double>(index)});
    EXPECT_EQ(bench.judge().verdict == Verdict::kRounding, index == 1 || index == 2) << index;
  }
}

TEST(Referee, AnIndexOutOfRangeIsNotAPass) {
  LayerBench bench(test_backend(), {"gather", {{{4}}, {{2}, constant(4), DType::kInt64}}});
  bench.run();
  EXPECT_EQ(bench.judge().verdict, Verdict::kIncomplete);
}

TEST(Referee, DescribesTheShapeOfAFailure) {
  using Change = std::function<double(double y, int64_t position, double bias)>;
  const std::vector<std::pair<Change, std::string>> symptoms{
      {[](double y, int64_t at, double bias) { return at >= 4 * kItem ? bias : y; },
       "33% of elements (1024 of 3072): all of batch items 4 to 5. They equal the bias"},
      {[](double y, int64_t at, double /*bias*/) { return at / 64 % 8 == 3 ? 0 : y; },
       "all of channel 3. They are all zero."},
      {[](double y, int64_t at, double /*bias*/) { return at >= 6 * kItem - 100 ? kNaN : y; },
       "the last 100. They all are NaN."},
      {[](double y, int64_t /*at*/, double /*bias*/) { return y * 1.5; },
       "are 1.5 times the right value"},
      {[](double y, int64_t at, double /*bias*/) { return at == 9 ? -y : y; },
       "1 of 3072 elements. Flipping bit 31"},
      {[](double /*y*/, int64_t at, double /*bias*/) {
         return at % 7 == 0 ? kNaN : static_cast<double>(at / 64 % 8 + 100);
       },
       "439 are NaN. The others are one constant per channel."},
  };
  for (const auto& symptom : symptoms) {
    LayerBench bench(test_backend(), small_conv());
    bench.run({.workspace_bytes = 0});
    const std::vector<double> bias = bench.read(bench.input(2));
    bench.change(bench.output(),
                 [&](double y, int64_t at) { return symptom.first(y, at, bias[at / 64 % 8]); });
    const Finding finding = bench.judge();
    EXPECT_EQ(finding.verdict, Verdict::kWrong);
    EXPECT_TRUE(mentions(finding_text(finding), {symptom.second}));
  }
}

TEST(Referee, AnUntouchedOutputWasNeverWritten) {
  EXPECT_TRUE(mentions(finding_text(LayerBench(test_backend(), small_conv()).judge()),
                       {"wrong", "never written"}));
}

TEST(Referee, EvidenceAloneGivesTheReference) {
  const LayerBench bench(test_backend(), small_conv());
  Finding finding = bench.judge();
  Call without_data = bench.call();
  for (View& input : without_data.inputs) input.data = nullptr;
  EXPECT_EQ(recompute_from_evidence(without_data, finding).value().reference,
            finding.first_failures.at(0).reference);
  finding.evidence.erase(finding.evidence.begin());
  EXPECT_FALSE(recompute_from_evidence(without_data, finding));
}

}  // namespace
}  // namespace firstdiff::testing
