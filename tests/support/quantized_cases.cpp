#include "tests/support/op_cases.h"

namespace firstdiff::testing {
namespace {

OperandSpec unsigned_codes(Shape shape) {
  return {std::move(shape), integers(100, 160), DType::kUInt8};
}
OperandSpec signed_codes(Shape shape) {
  return {std::move(shape), integers(-128, 128), DType::kInt8};
}
OperandSpec steps(Shape shape, double size = 0.02) {
  return {std::move(shape), uniform(size, 2 * size), DType::kFloat32};
}

Cases coded_product_cases() {
  const OperandSpec zero = unsigned_codes({});
  const OperandSpec bias{{20}, integers(-999, 999), DType::kInt32};
  const OperandSpec packed{{20, 3, 16}, integers(0, 256), DType::kUInt8};
  const OperandSpec scales{{20, 3}, uniform(0.01, 0.02)};
  return {
      {"integer_matmul",
       {unsigned_codes({2, 17, 300}), signed_codes({300, 20}), zero, signed_codes({20})}},
      {"integer_matmul", {unsigned_codes({3, 9}), signed_codes({9}), unsigned_codes({3})}},
      {"integer_matmul",
       {unsigned_codes({17, 30}), signed_codes({20, 30}), zero, signed_codes({20}), bias, steps({}),
        steps({20}), steps({}, 1), zero},
       {{"transpose_b", whole(1)}}},
      {"integer_conv",
       {unsigned_codes({2, 40, 6, 7}), signed_codes({20, 40, 3, 3}), zero},
       {{"pads", whole(1)}}},
      {"integer_conv",
       {unsigned_codes({1, 20, 30}), signed_codes({20, 1, 5}), zero, signed_codes({20}), bias,
        steps({}), steps({20}), steps({}, 1), zero},
       {{"groups", whole(20)}, {"dilations", whole(2)}}},
      {"packed_matmul", {{{19, 90}}, packed, scales}, {{"block_size", whole(32)}}},
      {"packed_matmul",
       {{{90}}, packed, scales, unsigned_codes({20, 2}), {{20}}},
       {{"block_size", whole(32)}, {"narrowest", "int8"}}},
  };
}

Cases requantizing_cases() {
  const OperandSpec zero = unsigned_codes({});
  const std::vector<OperandSpec> one{steps({}), zero, unsigned_codes({2, 3, 9, 10}), steps({}),
                                     zero};
  std::vector<OperandSpec> two = one;
  two.insert(two.end(), one.begin() + 2, one.end());
  std::vector<OperandSpec> chosen = two;
  chosen.push_back({{9, 10}, integers(0, 2), DType::kBool});
  return {{"quantized_sigmoid", one},
          {"quantized_leaky_relu", one},
          {"quantized_softmax", one},
          {"quantized_avg_pool", one, {{"kernel", whole(3)}}},
          {"quantized_global_avg_pool", one},
          {"quantized_add", two},
          {"quantized_mul", two},
          {"quantized_concat", two, {{"axis", whole(2)}}},
          {"quantized_where", chosen}};
}

}  // namespace

Cases quantized_cases() {
  Cases cases{
      {"quantize", {{{4, 50}}, steps({50}), unsigned_codes({50})}},
      {"quantize", {{{4, 50}}, steps({4, 4})}, {{"block_size", whole(16)}, {"out_dtype", "int16"}}},
      {"dequantize", {signed_codes({4, 50}), {{4}}, signed_codes({4})}, {{"axis", whole(0)}}},
      {"dynamic_quantize", {{{3000}, normal(0, 1), DType::kFloat32}}},
  };
  for (const Cases& group : {coded_product_cases(), requantizing_cases()})
    cases.insert(cases.end(), group.begin(), group.end());
  return cases;
}

}  // namespace firstdiff::testing
