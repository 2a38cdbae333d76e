#include "tests/support/op_cases.h"

namespace firstdiff::testing {

Cases gradient_cases() {
  const OperandSpec image{{2, 3, 9, 10}};
  const OperandSpec rows{{4, 50}};
  return {
      {"conv_backward", {{{2, 16, 9, 10}}, image, {{16, 3, 3, 3}}}, {{"pads", whole(1)}}},
      {"conv_backward",
       {{{2, 6, 9}}, {{2, 8, 22}}, {{6, 4, 5}}},
       {{"groups", whole(2)}, {"strides", whole(2)}, {"gradients", list({1, 1, 0})}}},
      {"conv_backward",
       {{{2, 6, 10, 12}}, {{2, 8, 5, 6}}, {{8, 6, 3, 3}}},
       {{"transposed", whole(1)},
        {"strides", whole(2)},
        {"pads", whole(1)},
        {"output_padding", whole(1)},
        {"gradients", list({1, 1, 0})}}},
      {"conv_weight_gradient",  // More than one tile each way on a GPU.
       {{{2, 130, 4, 4}}, {{2, 8, 6, 6}}},
       {{"kernel", whole(3)}}},
      {"conv_weight_gradient",
       {{{1, 4, 8, 8}}, {{1, 4, 8, 8}}},
       {{"kernel", whole(2)}, {"groups", whole(4)}, {"pads", list({0, 1, 1, 0})}}},
      // With indices at random, each window must cover the whole plane.
      {"max_pool_backward",
       {{{2, 3, 3, 3}}, {{2, 3, 3, 3}}, {{2, 3, 3, 3}, integers(0, 9), DType::kInt64}},
       {{"kernel", whole(5)}, {"pads", whole(2)}, {"plane_indices", whole(1)}}},
      {"adaptive_max_pool_backward",
       {{{2, 3, 1, 1}}, image, {{2, 3, 1, 1}, integers(0, 90), DType::kInt64}},
       {{"sizes", whole(1)}, {"plane_indices", whole(1)}}},
      {"avg_pool_backward",
       {{{2, 3, 5, 5}}, image},
       {{"kernel", whole(3)}, {"strides", whole(2)}, {"pads", whole(1)}}},
      {"adaptive_avg_pool_backward", {{{2, 3, 4, 4}}, image}, {{"sizes", whole(4)}}},
      {"adaptive_avg_pool", {image}, {{"sizes", list({4, 12})}}},
      {"adaptive_max_pool", {image}, {{"sizes", whole(4)}, {"plane_indices", whole(1)}}},
      {"avg_pool", {image}, {{"kernel", whole(2)}, {"divisor_override", whole(3)}}},
      {"softmax", {{{4, 50}, normal(0, 2), DType::kFloat16}}, {{"out_dtype", "float32"}}},
      {"softmax_backward", {rows, {{4, 50}, uniform(0, 0.04)}}},
      {"log_softmax_backward", {rows, {{4, 50}, uniform(-3, -1)}}, {{"axis", whole(0)}}},
      {"relu_backward", {rows, rows}, {{"threshold", 0.25}}},
      {"sigmoid_backward", {rows, {{4, 50}, uniform(0, 1)}}},
      {"tanh_backward", {rows, {{4, 50}, uniform(-1, 1)}}},
      {"silu_backward", {rows, rows}},
      {"gelu_backward", {rows, rows}},
  };
}

}  // namespace firstdiff::testing
