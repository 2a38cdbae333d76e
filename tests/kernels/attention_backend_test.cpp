#include <gtest/gtest.h>

#include <numeric>

#include "kernels/run/invocation.h"
#include "kernels/shapes/catalog.h"
#include "tests/support/op_cases.h"

namespace firstdiff::testing {
namespace {

using Values = std::vector<double>;

/// A forward layer, and the backward layer on its results.
class AttentionPair {
 public:
  AttentionPair(const Shape& q, const Shape& kv, Attributes attributes, DType dtype)
      : backward(test_backend(),
                 {"attention_backward",
                  {{q},
                   {q},
                   {kv},
                   {kv},
                   {q},
                   {{q[0], q[1], q[2]},
                    normal(0, 1),
                    dtype == DType::kFloat64 ? dtype : DType::kFloat32}},
                  attributes},
                 dtype),
        forward(test_backend(),
                {"attention", {{q}, {kv}, {kv}}, with_totals(std::move(attributes))}, dtype, 1) {}

  void run() {
    forward.run();
    for (size_t i = 0; i < 3; ++i)
      backward.write(backward.input(1 + i), forward.read(forward.input(i)));
    for (size_t i = 0; i < 2; ++i)
      backward.write(backward.input(4 + i), forward.read(forward.output(i)));
    backward.run();
  }

  LayerBench backward;
  LayerBench forward;

 private:
  static Attributes with_totals(Attributes attributes) {
    attributes["logsumexp"] = whole(1);
    return attributes;
  }
};

double inner_product(const Values& a, const Values& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

TEST(Attention, GradientsAreThoseOfFiniteDifferences) {
  AttentionPair pair({2, 4, 5, 3}, {2, 2, 7, 3},
                     {{"causal", whole(1)}, {"causal_offset", whole(1)}, {"softcap", 1.5}},
                     DType::kFloat64);
  pair.run();
  const Values dy = pair.backward.read(pair.backward.input(0));
  LayerBench& forward = pair.forward;
  for (size_t operand = 0; operand < 3; ++operand) {
    const Values start = forward.read(forward.input(operand));
    const Values direction(start.rbegin(), start.rend());
    const auto loss = [&](double step) {
      forward.change(forward.input(operand),
                     [&](double /*old*/, int64_t at) { return start[at] + step * direction[at]; });
      forward.run();
      return inner_product(dy, forward.read(forward.output()));
    };
    EXPECT_NEAR((loss(1e-5) - loss(-1e-5)) / 2e-5,
                inner_product(direction, pair.backward.read(pair.backward.output(operand))), 1e-7);
    loss(0);
  }
}

TEST(Attention, AMaskThatIsOffByOneKeyIsWrong) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
    AttentionPair pair({1, 1, 12, 8}, {1, 1, 200, 8},
                       {{"causal", whole(1)}, {"causal_offset", whole(150)}}, dtype);
    pair.run();
    for (LayerBench* bench : {&pair.forward, &pair.backward}) {
      EXPECT_EQ(bench->judge().verdict, Verdict::kRounding);
      bench->layer().attributes["causal_offset"] = whole(149);
      EXPECT_EQ(bench->judge(Method::kUnknown).verdict, Verdict::kWrong) << bench->layer().op;
    }
  }
}

TEST(Attention, Tf32IsRoundingOnlyWhereItIsAllowed) {
  LayerBench bench(test_backend(),
                   {"attention", {{{1, 2, 16, 16}}, {{1, 2, 64, 16}}, {{1, 2, 64, 16}}}});
  std::vector<Values> saved;
  for (const View& input : bench.call().inputs) {
    saved.push_back(bench.read(input));
    bench.change(input, [](double x, int64_t /*at*/) { return round_to(tf32_format(), x); });
  }
  bench.run();
  for (size_t i = 0; i < saved.size(); ++i) bench.write(bench.input(i), saved[i]);
  EXPECT_EQ(bench.judge().verdict, Verdict::kPrecision) << finding_text(bench.judge());
  bench.layer().permissions.tf32 = true;
  EXPECT_EQ(bench.judge().verdict, Verdict::kRounding);
  EXPECT_EQ(bench.judge().precision, "tf32");
}

TEST(Attention, RepeatedTokensThatCancelAreRounding) {
  // Two tokens fill the keys, so that all the roundings of each one's probability are the same.
  LayerBench bench(test_backend(),
                   {"attention", {{{1, 1, 64, 4}}, {{1, 1, 1000, 4}}, {{1, 1, 1000, 2}}}},
                   DType::kBFloat16);
  bench.change(bench.input(1),
               [](double /*old*/, int64_t at) { return at / 4 % 2 == 0 ? 0.03 : -0.02; });
  bench.change(bench.input(2), [](double /*old*/, int64_t at) { return at / 2 % 2 == 0 ? 1 : -1; });
  bench.run();
  EXPECT_EQ(bench.judge().verdict, Verdict::kRounding) << finding_text(bench.judge());
}

TEST(Attention, ALargeCommonFeatureExcusesNeitherZerosNorNan) {
  AttentionPair pair({1, 1, 48, 8}, {1, 1, 48, 8}, {{"causal", whole(1)}}, DType::kBFloat16);
  for (size_t i = 0; i < 2; ++i) {
    pair.forward.change(pair.forward.input(i), [&](double x, int64_t at) {
      return at % 8 != 0 ? x / 10 : std::array{1, -960}[i];
    });
  }
  pair.run();
  EXPECT_EQ(pair.backward.judge().verdict, Verdict::kRounding);
  for (const double factor : {0.0, kNaN}) {
    pair.backward.change(pair.backward.output(),
                         [&](double y, int64_t /*at*/) { return y * factor; });
    const Finding finding = pair.backward.judge(Method::kUnknown);
    EXPECT_EQ(finding.verdict, Verdict::kWrong);
    EXPECT_GT(finding.failing, 48 * 8 * 3 / 4);
  }
}

TEST(Attention, AQueryThatSeesNoKeyGivesZeros) {
  const OperandSpec x{{1, 1, 3, 2}};
  LayerBench bench(test_backend(),
                   {"attention", {x, x, x}, {{"causal", whole(1)}, {"causal_offset", whole(-1)}}});
  bench.run();
  const Values y = bench.read(bench.output());
  const Values v = bench.read(bench.input(2));
  EXPECT_EQ(Values(y.begin(), y.begin() + 4), (Values{0, 0, v[0], v[1]}));
  EXPECT_EQ(bench.judge().verdict, Verdict::kRounding);
}

TEST(Attention, SixteenBitScoresExcuseNoWrongScale) {
  const OperandSpec x{{1, 1, 48, 32}};
  LayerBench bench(test_backend(), {"attention", {x, x, x}, {{"scale", 0.19}}}, DType::kBFloat16);
  bench.run();
  bench.layer().attributes["scale"] = 0.17;
  EXPECT_EQ(bench.judge(Method::kUnknown).verdict, Verdict::kWrong);
}

TEST(Attention, PaddedQueriesPassNoNanInTheKeysGradients) {
  const OperandSpec x{{1, 1, 8, 4}};
  LayerBench bench(
      test_backend(),
      {"attention_backward", {x, x, x, x, x, {{1, 1, 8}, constant(3)}, {{8, 1}, constant(0)}}});
  for (const size_t input : {5, 6})
    bench.change(bench.input(input), [](double old, int64_t at) { return at < 2 ? -1e9 : old; });
  bench.change(bench.input(0), [](double old, int64_t at) { return at < 8 ? 0 : old; });
  bench.run();
  EXPECT_EQ(bench.judge().verdict, Verdict::kRounding);
  bench.change(bench.output(1), [](double y, int64_t /*at*/) { return y * 1.01; });
  EXPECT_EQ(bench.judge().verdict, Verdict::kWrong);
  bench.change(bench.output(1), [](double /*y*/, int64_t /*at*/) { return kNaN; });
  EXPECT_EQ(bench.judge().verdict, Verdict::kIncomplete);
}

TEST(Attention, TablesInPartsGiveWhatWholeOnesDo) {
  AttentionPair pair({2, 4, 5, 3}, {2, 2, 7, 3}, {}, DType::kFloat32);
  pair.run();
  Device& device = test_backend().device();
  for (const LayerBench* bench : {&pair.forward, &pair.backward}) {
    const Call& call = bench->call();
    for (int output = 0; output < std::ssize(call.outputs); ++output) {
      int parts = 0;
      bench->change(call.outputs[output], [](double /*old*/, int64_t /*at*/) { return kNaN; });
      with_tables(
          device, bind(plan_of(call), call, output, plain_arithmetic(DType::kFloat32), false),
          [&](const Invocation& part) {
            device.compute(part);
            ++parts;
          },
          50);
      EXPECT_GT(parts, 2);
    }
    EXPECT_EQ(bench->judge().verdict, Verdict::kRounding) << finding_text(bench->judge());
  }
}

}  // namespace
}  // namespace firstdiff::testing
