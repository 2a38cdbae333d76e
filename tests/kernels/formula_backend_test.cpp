#include <gtest/gtest.h>

#include "base/error.h"
#include "kernels/core/math.h"
#include "tests/support/op_cases.h"

namespace firstdiff::testing {
namespace {

TEST(Drawn, ValuesThatCannotHaveBeenDrawnAreWrong) {
  const LayerBench bench(test_backend(),
                         {"drawn", {{{2}}}, {{"min", 0.0}, {"max", 5.0}, {"whole", whole(1)}}});
  for (const double value : {5.0, -1.0, 6.0, 2.5, kNaN, kInfinity}) {
    bench.write(bench.input(0), {0, value});
    bench.write(bench.output(), {0, value});
    EXPECT_EQ(bench.judge().verdict, value == 5 ? Verdict::kRounding : Verdict::kWrong) << value;
  }
}

TEST(Formula, ANumberMayBeRoundedToTheResultsDtypeAndNoFurther) {
  const LayerSpec spec{
      "multiply_add",
      {{{1}, constant(1)}, {{}, constant(1.003), DType::kFloat64}, {{1}, constant(-1)}}};
  const LayerBench bench(test_backend(), spec, DType::kBFloat16);
  for (const double value : {0.003, 0.0, 1.0 / 128}) {
    bench.write(bench.output(), {value});
    EXPECT_EQ(bench.judge().verdict == Verdict::kRounding, value < 0.004) << value;
  }
}

TEST(ForEach, RefusesWhatItCannotRun) {
  for (const auto& [op, operands] : std::vector<std::pair<const char*, int64_t>>{
           {"for_each", 2}, {"no_such_op", 2}, {"add", 0}, {"add", 3}, {"neg", 2}}) {
    const LayerSpec spec{"for_each", {{{3}}, {{3}}}, {{"op", op}, {"operands", whole(operands)}}};
    EXPECT_THROW(LayerBench(test_backend(), spec), Error) << op << operands;
  }
}

}  // namespace
}  // namespace firstdiff::testing
