#include "tests/support/op_cases.h"

namespace firstdiff::testing {
namespace {

Cases loss_cases() {
  const OperandSpec scores{{6, 5}, uniform(-4, 0)};
  const OperandSpec targets{{6}, integers(0, 5), DType::kInt64};
  const OperandSpec maps{{2, 5, 3, 4}, uniform(-4, 0)};
  const OperandSpec target_maps{{2, 3, 4}, integers(-1, 5), DType::kInt64};
  const OperandSpec weights{{5}, uniform(0.5, 2)};
  const OperandSpec total{{}, uniform(3, 9)};
  const Attributes each{{"reduction", "none"}, {"ignore_index", whole(-1)}};
  return {
      {"nll_loss", {scores, targets}},
      {"nll_loss", {scores, targets, weights}, {{"reduction", "sum"}}},
      {"nll_loss", {maps, target_maps, weights}, each},
      {"cross_entropy", {scores, targets}},
      {"cross_entropy", {scores, targets, weights}, {{"label_smoothing", 0.25}}},
      {"cross_entropy", {maps, target_maps, weights}, each},
      {"nll_loss_backward", {total, scores, targets, weights, total}},
      {"nll_loss_backward", {{{2, 3, 4}}, maps, target_maps}, each},
  };
}

}  // namespace

Cases formula_cases() {
  const OperandSpec block{{3, 4, 5}};
  const OperandSpec positive{{4, 1}, uniform(0.5, 2)};
  const OperandSpec number{{}, uniform(0.1, 0.9), DType::kFloat64};
  const OperandSpec mask{{4, 5}, integers(0, 2), DType::kBool};
  const OperandSpec count{{}, integers(1, 9), DType::kInt64};
  const OperandSpec places{{2, 1}, integers(-4, 4), DType::kInt64};
  Cases cases{
      {"multiply_add", {block, number}},
      {"multiply_add", {block, mask, block}, {{"alpha", -0.3}}},
      {"multiply_add", {places, count, count}, {{"alpha", -2.0}, {"out_dtype", "int32"}}},
      {"divide_add", {block, positive, block}, {{"alpha", 0.01}}},
      {"divide_add", {places, count}, {{"out_dtype", "float32"}}},
      {"lerp", {block, block, number}},
      {"range", {count, count}, {{"count", whole(40)}}},
      {"range", {number, number}, {{"count", whole(40)}, {"out_dtype", "float32"}}},
      {"for_each",
       {block, number, positive, positive, block},
       {{"op", "multiply_add"},
        {"operands", whole(2)},
        {"alpha.1", 3.0},
        {"op.2", "neg"},
        {"operands.2", whole(1)}}},
      {"rsqrt", {positive}},
      {"not_equal", {places, count}},
      {"drawn", {{{50}, uniform(0, 1)}}, {{"min", 0.0}, {"max", 1.0}}},
      {"drawn", {{{50}, integers(0, 7)}}, {{"whole", whole(1)}}},
      {"drawn", {{{500}, uniform(0, 1)}}, {{"mean", 0.5}, {"deviation", 0.2887}}},
      {"nonzero", {{{3, 70}, uniform(1, 2)}}, {{"count", whole(210)}}},
      {"reduce_sum", {mask}, {{"axes", whole(1)}, {"out_dtype", "int64"}}},
      {"cumsum", {mask}, {{"out_dtype", "int64"}}},
      {"index", {block, places, {{3}, integers(0, 5), DType::kInt64}}, {{"axis", whole(1)}}},
      {"scatter_nd",
       {{{}, constant(0)}, {{9, 1}, integers(0, 4), DType::kInt64}, {{9, 3}}},
       {{"reduction", "add"}, {"shape", list({4, 3})}, {"ignore_index", whole(1)}}},
      {"clip_backward", {block, block}, {{"min", -1.0}, {"max", 0.5}}},
      {"elu_backward", {block, block}, {{"alpha", 1.5}, {"from_result", whole(1)}}},
  };
  for (const char* op : {"hard_sigmoid_backward", "hard_swish_backward", "leaky_relu_backward",
                         "elu_backward", "softplus_backward", "mish_backward"}) {
    cases.push_back({op, {block, block}});
  }
  const Cases losses = loss_cases();
  cases.insert(cases.end(), losses.begin(), losses.end());
  return cases;
}

}  // namespace firstdiff::testing
