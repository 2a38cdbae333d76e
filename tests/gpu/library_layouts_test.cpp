// Every op that goes to a library, in every float dtype, with operands that lie in every way.
#include "base/enum_names.h"
#include "tests/gpu/library_trial.h"

namespace firstdiff::testing {
namespace {

using List = std::vector<int64_t>;

Attribute one(int64_t value) { return value; }

TrialOperand reals(Shape shape, double low = -2) {
  return {.shape = std::move(shape), .recipe = {Distribution::kUniform, low, 2}};
}

Trial batch_norm_of(const Shape& x) {
  const Shape channels{x[1]};
  return {"batch_norm",
          {},
          {reals(x), reals(channels), reals(channels), reals(channels), reals(channels, 1)}};
}

std::vector<Trial> trials_of(const std::string& group) {
  const Shape image{3, 8, 9, 11};
  if (group.starts_with("legacy_")) {
    std::vector<Trial> trials = trials_of(group.substr(group.find('_') + 1));
    for (Trial& trial : trials) trial.tuning.cudnn_api = CudnnChoice::kLegacy;
    return trials;
  }
  if (group == "conv") {
    return {
        {"conv", {{"pads", one(1)}}, {{image}, {{16, 8, 3, 3}}, {{16}}}},
        {"conv", {{"pads", one(1)}}, {{{4, 64, 16, 16}}, {{64, 64, 3, 3}}, {{64}}}},
        {"conv", {}, {{image}, {{5, 8, 1, 1}}}},
        {"conv", {}, {{{2, 8, 1, 1}}, {{4, 8, 1, 1}}, {{4}}}},
        {"conv", {{"strides", one(2)}, {"pads", one(3)}}, {{{2, 1, 12, 12}}, {{8, 1, 7, 7}}}},
        {"conv", {{"groups", one(2)}, {"dilations", List{2, 1}}}, {{image}, {{6, 4, 3, 2}}, {{6}}}},
        {"conv", {{"groups", one(8)}, {"pads", one(1)}}, {{image}, {{8, 1, 3, 3}}, {{8}}}},
        {"conv", {{"pads", List{0, 2, 1, 0}}, {"strides", one(2)}}, {{image}, {{4, 8, 3, 3}}}},
        {"conv", {{"pads", one(4)}}, {{image}, {{4, 8, 2, 2}}}},
        {"conv", {{"pads", one(2)}}, {{{2, 3, 20}}, {{4, 3, 5}}, {{4}}}},
        {"conv", {{"pads", one(1)}}, {{{2, 4, 5, 6, 7}}, {{8, 4, 3, 2, 3}}, {{8}}}},
        {"conv", {{"groups", one(2)}}, {{{2, 4, 5, 6, 7}}, {{6, 2, 2, 2, 2}}}},
    };
  }
  if (group == "conv_transpose") {
    return {
        {group, {{"strides", one(2)}, {"pads", one(1)}}, {{image}, {{8, 16, 4, 4}}, {{16}}}},
        {group, {{"strides", one(2)}, {"output_padding", one(1)}}, {{image}, {{8, 3, 3, 3}}}},
        {group, {{"groups", one(4)}, {"dilations", one(2)}}, {{image}, {{8, 2, 3, 3}}, {{8}}}},
        {group,
         {{"strides", one(2)}, {"pads", List{0, -1, 1, 2}}},
         {{image}, {{8, 2, 3, 3}}, {{2}}}},
        {group, {{"strides", one(3)}}, {{{2, 3, 10}}, {{3, 4, 2}}, {{4}}}},
        {group, {{"strides", one(2)}}, {{{2, 4, 3, 4, 5}}, {{4, 2, 2, 3, 2}}, {{2}}}},
    };
  }
  if (group == "matmul") {
    return {
        {"matmul", {}, {{{64, 128}}, {{128, 32}}}},
        {"matmul", {}, {{{7}}, {{7, 5}}}},
        {"matmul", {}, {{{3, 5, 7}}, {{7}}}},
        {"matmul", {}, {{{5, 1}}, {{1, 9}}}},
        {"matmul", {}, {{{2, 3, 16, 24}}, {{24, 8}}, {{8}}}},
        {"matmul", {}, {{{2, 1, 5, 7}}, {{1, 3, 7, 9}}, {{3, 1, 9}}}},
        {"gemm", {{"transpose_b", one(1)}}, {{{16, 64}}, {{40, 64}}, {{40}}}},
        {"gemm", {{"transpose_b", one(1)}}, {{{1, 3}}, {{1, 3}}, {{1}}}},
        {"gemm",
         {{"transpose_a", one(1)}, {"alpha", 0.5}, {"beta", 2.0}},
         {{{7, 5}}, {{7, 9}}, {{5, 9}}}},
        {"gemm", {}, {{{5, 7}}, {{7, 9}}, {{5, 1}}}},
    };
  }
  if (group == "pool") {
    const Attributes padded{{"kernel", one(3)}, {"strides", one(2)}, {"pads", one(1)}};
    const Attributes ceiled{{"kernel", one(2)}, {"strides", one(2)}, {"ceil_mode", one(1)}};
    return {
        {"max_pool", padded, {reals(image)}},
        {"max_pool", ceiled, {reals(image)}},
        {"max_pool", {{"kernel", one(2)}}, {reals({2, 3, 10})}},
        {"max_pool", {{"kernel", List{2, 1, 3}}}, {reals({2, 3, 4, 5, 6})}},
        {"avg_pool", padded, {reals(image)}},
        {"avg_pool", ceiled, {reals(image)}},
        {"avg_pool",
         {{"kernel", one(3)}, {"pads", one(1)}, {"count_include_pad", one(1)}},
         {reals(image)}},
        {"avg_pool",
         {{"kernel", one(3)}, {"pads", List{0, 1, 2, 0}}, {"count_include_pad", one(1)}},
         {reals(image)}},
        {"avg_pool", padded, {reals({2, 3, 4, 5, 6})}},
        {"global_avg_pool", {}, {reals({2, 8, 70, 70})}},
        {"global_max_pool", {}, {reals({2, 3, 4, 5, 6})}},
    };
  }
  if (group == "batch_norm") {
    return {batch_norm_of(image), batch_norm_of({5, 7}), batch_norm_of({5, 7, 3}),
            batch_norm_of({2, 3, 4, 5, 6}), batch_norm_of({2, 3, 2, 3, 2, 3})};
  }
  return {
      {"softmax", {}, {reals({7})}},
      {"log_softmax", {}, {reals({8})}},
      {"softmax", {}, {reals({5, 1000})}},
      {"softmax", {{"axis", one(1)}}, {reals(image)}},
      {"softmax", {{"axis", one(0)}}, {reals({6, 5})}},
      {"log_softmax", {}, {reals(image)}},
      {"log_softmax", {{"axis", one(2)}, {"flatten", one(1)}}, {reals(image)}},
  };
}

using GroupAndLie = std::tuple<std::string, Lie>;

class LibraryLayouts : public LibraryTest, public ::testing::WithParamInterface<GroupAndLie> {};

TEST_P(LibraryLayouts, GiveTheRightOutput) {
  const auto& [group, lie] = GetParam();
  for (Trial trial : trials_of(group)) {
    for (const DType dtype :
         {DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBFloat16}) {
      trial.dtype = dtype;
      // The bits choose which lie that way: the first input, the other inputs, the output.
      for (const unsigned chosen : {7U, 1U, 2U, 4U, 5U}) {
        const auto lie_if = [&, way = lie](unsigned bit) {
          return (chosen & bit) != 0 ? way : Lie::kRows;
        };
        for (TrialOperand& input : trial.inputs) input.lie = lie_if(2);
        trial.inputs[0].lie = lie_if(1);
        trial.output = lie_if(4);
        expect_right(trial);
        if (lie == Lie::kRows) break;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    Gpu, LibraryLayouts,
    ::testing::Combine(::testing::Values("conv", "conv_transpose", "legacy_conv",
                                         "legacy_conv_transpose", "matmul", "pool", "batch_norm",
                                         "softmax"),
                       ::testing::Values(Lie::kRows, Lie::kChannelsLast, Lie::kMisaligned,
                                         Lie::kPaddedRows, Lie::kEverySecond, Lie::kReversed,
                                         Lie::kRepeated)),
    [](const ::testing::TestParamInfo<GroupAndLie>& named) {
      return std::get<0>(named.param) + "_" + name_of(std::get<1>(named.param));
    });

}  // namespace
}  // namespace firstdiff::testing
