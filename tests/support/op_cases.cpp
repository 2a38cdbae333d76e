#include "tests/support/op_cases.h"

namespace firstdiff::testing {
namespace {

Cases product_cases() {
  return {
      {"conv", {{{2, 3, 9, 8}}, {{16, 3, 3, 3}}, {{16}}}, {{"pads", whole(1)}}},
      {"conv", {{{1, 40, 12, 13}}, {{130, 40, 3, 3}}}},  // More than one tile each way.
      {"conv", {{{2, 8, 21}}, {{6, 4, 5}}, {{6}}}, {{"groups", whole(2)}, {"strides", whole(2)}}},
      {"conv", {{{1, 4, 7, 8, 9}}, {{8, 4, 2, 3, 3}}}, {{"dilations", list({1, 2, 1})}}},
      {"conv", {{{2, 6, 9, 9}}, {{6, 1, 3, 3}}, {{6}}}, {{"groups", whole(6)}, {"pads", whole(1)}}},
      {"conv", {{{1, 4, 8, 8}}, {{8, 4, 2, 2}}}, {{"pads", list({0, 1, 1, 0})}}},
      {"conv_transpose",
       {{{2, 8, 5, 6}}, {{8, 6, 3, 3}}, {{6}}},
       {{"strides", whole(2)}, {"pads", whole(1)}, {"output_padding", whole(1)}}},
      {"conv_transpose",
       {{{1, 8, 9}}, {{8, 4, 4}}},
       {{"groups", whole(2)}, {"dilations", whole(2)}}},
      {"matmul", {{{70, 300}}, {{300, 33}}}},
      {"matmul", {{{2, 1, 17, 20}}, {{3, 20, 19}}}},
      {"matmul", {{{40}}, {{2, 40, 9}}}},
      {"matmul", {{{9, 40}}, {{40}}}},
      {"gemm",
       {{{30, 20}}, {{24, 30}}, {{24}}},
       {{"transpose_a", whole(1)}, {"transpose_b", whole(1)}, {"alpha", 0.5}, {"beta", 2.0}}},
  };
}

Cases window_cases() {
  const OperandSpec image{{2, 3, 9, 10}};
  return {
      {"max_pool", {image}, {{"kernel", whole(3)}, {"strides", whole(2)}, {"pads", whole(1)}}},
      {"max_pool", {image}, {{"kernel", whole(2)}, {"dilations", whole(2)}, {"indices", whole(1)}}},
      {"max_pool",
       {image},
       {{"kernel", whole(2)}, {"indices", whole(1)}, {"column_major", whole(1)}}},
      {"avg_pool", {image}, {{"kernel", whole(3)}, {"pads", whole(1)}}},
      {"avg_pool",
       {image},
       {{"kernel", whole(3)},
        {"strides", whole(2)},
        {"pads", whole(1)},
        {"ceil_mode", whole(1)},
        {"count_include_pad", whole(1)}}},
      {"avg_pool", {{{1, 2, 5, 6, 7}}}, {{"kernel", whole(2)}}},
      {"global_avg_pool", {image}},
      {"global_max_pool", {image}},
      {"batch_norm", {image, {{3}}, {{3}}, {{3}}, {{3}, uniform(0.1, 2)}}},
      {"softmax", {{{7, 300}, normal(0, 4)}}},
      {"softmax", {image}, {{"axis", whole(1)}}},
      {"log_softmax", {image}, {{"axis", whole(2)}, {"flatten", whole(1)}}},
      {"resize", {image}, {{"scales", std::vector<double>{1, 1, 2, 1.5}}}},
      {"resize",
       {image},
       {{"sizes", list({2, 3, 14, 7})}, {"mode", "linear"}, {"coordinates", "align_corners"}}},
      {"resize",
       {image},
       {{"sizes", list({2, 3, 4, 13})}, {"mode", "cubic"}, {"antialias", whole(1)}}},
      {"resize",
       {image},
       {{"sizes", list({2, 3, 9, 6})},
        {"mode", "linear"},
        {"coordinates", "tf_crop_and_resize"},
        {"roi", std::vector<double>{0, 0, 0.3, -0.2, 1, 1, 1, 0.9}},
        {"extrapolation_value", 1.5}}},
      {"reduce_lp", {image}, {{"axes", list({2, 3})}, {"p", whole(3)}}},
      {"silu", {image}, {{"alpha", 1.702}}},
  };
}

Cases attention_cases() {
  const OperandSpec q{{2, 4, 9, 8}};
  const OperandSpec kv{{2, 2, 11, 8}};
  const OperandSpec total{{2, 4, 9}, uniform(2, 3)};
  const OperandSpec packed{{2, 9, 12}};
  return {
      {"attention", {q, kv, kv}, {{"causal", whole(1)}, {"logsumexp", whole(1)}}},
      {"attention", {q, kv, {{2, 2, 11, 5}}, {{9, 11}, integers(0, 9), DType::kBool}}},
      {"attention",
       {packed, {{2, 20, 6}}, {{2, 20, 10}}, {{2, 1, 1, 20}}},
       {{"heads", whole(4)},
        {"kv_heads", whole(2)},
        {"softcap", 2.0},
        {"scale", 0.7},
        {"causal", whole(1)},
        {"causal_offset", whole(11)}}},
      {"attention_scores", {q, kv, kv, {{9, 11}}}, {{"softcap", 2.0}}},
      {"attention_scores",
       {packed, packed, packed},
       {{"heads", whole(4)}, {"causal", whole(1)}, {"softmax", whole(1)}}},
      {"attention_backward", {q, q, kv, kv, q, total}, {{"causal", whole(1)}}},
      {"attention_backward",
       {packed, packed, packed, packed, packed, total, {{9, 9}}},
       {{"heads", whole(4)}, {"gradients", list({0, 1, 0, 1})}}},
  };
}

Cases movement_cases() {
  const OperandSpec block{{3, 4, 5}};
  return {
      {"copy", {block}},
      {"within", {block, {{}, constant(1e-3)}}, {{"to", "float32"}}},
      {"reshape", {block}, {{"shape", list({-1, 6})}}},
      {"flatten", {block}},
      {"transpose", {block}, {{"perm", list({2, 0, 1})}}},
      {"expand", {{{4, 1}}}, {{"shape", list({2, 4, 5})}}},
      {"tile", {block}, {{"repeats", list({1, 2, 3})}}},
      {"slice",
       {block},
       {{"starts", list({-1})}, {"ends", list({0})}, {"axes", list({2})}, {"steps", list({-2})}}},
      {"split", {block}, {{"axis", whole(2)}, {"sizes", list({2, 3})}}},
      {"concat", {block, {{3, 1, 5}}, block}, {{"axis", whole(1)}}},
      {"gather", {block, {{2, 3}, integers(-4, 4), DType::kInt64}}, {{"axis", whole(1)}}},
      {"pad", {block}, {{"pads", list({0, 2, -1, 1, 0, 3})}, {"value", 1.5}}},
      {"pad", {block}, {{"pads", list({0, 2, 1, 0, 3, 4})}, {"mode", "reflect"}}},
      {"device_copy", {block}, {{"from", "cpu"}, {"to", "cuda:0"}}},
      {"device_copy", {block}, {{"from", "cuda:0"}, {"to", "cpu"}, {"out_dtype", "float16"}}},
      {"cast", {{{50}, normal(0, 20)}}, {{"to", "int16"}}},
      {"cast", {{{50}, integers(-9, 9), DType::kInt32}}, {{"to", "float16"}}},
      {"where", {{{4, 1}, integers(0, 2), DType::kBool}, block, {{5}}}},
      {"clip", {block, {{}, constant(-0.5)}}, {{"max", 0.25}}},
      {"arg_max", {block}, {{"axis", whole(1)}}},
      {"arg_min", {block}, {{"axis", whole(-1)}, {"keepdims", whole(0)}}},
      {"reduce_sum", {{{2, 40000}}}, {{"axes", list({1})}}},  // Several segments.
      {"pow", {{{3, 4}, uniform(0.5, 2)}, {{4}}}},
      {"div", {{{9}, integers(-50, 50), DType::kInt8}, {{9}, integers(1, 5), DType::kInt8}}},
      {"add", {block, block, {{5}}}},
  };
}

}  // namespace

Cases op_cases() {
  Cases cases;
  for (const Cases& group :
       {product_cases(), window_cases(), attention_cases(), movement_cases(), gradient_cases(),
        norm_cases(), index_cases(), formula_cases(), quantized_cases(), sequence_cases()}) {
    cases.insert(cases.end(), group.begin(), group.end());
  }
  for (const char* op : {"relu",         "leaky_relu", "thresholded_relu",
                         "elu",          "celu",       "selu",
                         "sigmoid",      "tanh",       "silu",
                         "hard_sigmoid", "hard_swish", "softplus",
                         "softsign",     "mish",       "gelu",
                         "neg",          "abs",        "sign",
                         "floor",        "ceil",       "round",
                         "exp",          "erf",        "sin",
                         "cos",          "not",        "is_nan",
                         "is_inf"}) {
    cases.push_back({op, {{{4, 50}, normal(0, 2)}}});
  }
  for (const char* op :
       {"tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "atanh", "shrink", "hardmax"})
    cases.push_back({op, {{{4, 50}, uniform(-0.95, 0.95)}}});
  cases.push_back({"acosh", {{{200}, uniform(1, 9)}}});
  cases.push_back({"gelu", {{{4, 50}}, {{50}}}});
  cases.push_back(
      {"skip_layer_norm", {{{4, 50}}, {{50}}, {{50}}, {{4, 50}}, {{50}}}, {{"sum", whole(1)}}});
  for (const char* op : {"reciprocal", "sqrt", "log"})
    cases.push_back({op, {{{200}, uniform(0.1, 9)}}});
  for (const char* op : {"sub", "mul", "div", "min", "max", "mean", "prelu", "mod", "equal", "less",
                         "less_equal", "greater", "greater_equal", "and", "or", "xor"}) {
    cases.push_back({op, {{{3, 1, 5}}, {{4, 5}, uniform(0.5, 2)}}});
  }
  for (const char* kind :
       {"sum", "mean", "l1", "l2", "sum_square", "log_sum", "log_sum_exp", "prod", "max", "min"}) {
    cases.push_back({std::string("reduce_") + kind,
                     {{{3, 4, 5}, uniform(0.5, 1.5)}},
                     {{"axes", list({0, 2})}}});
  }
  return cases;
}

}  // namespace firstdiff::testing
