// Conversion between real numbers and codes, with given scales and zero points.
#include "kernels/ops/quantization.h"
#ifndef __CUDA_ARCH__
#include "kernels/ops/out_dtype.h"
#endif

namespace firstdiff::ops::quantize {

enum Input { kX, kScale, kZero };

struct Reference {
  static constexpr const char* kModule = "quantize";

  bool to_codes = false;
  int64_t length = 1;  ///< The size of the axis along which the scales change.
  int64_t inner = 1;   ///< Positions between neighbours on that axis.
  int64_t block = 0;   ///< If not 0, so many neighbours share a scale, and each line has its own.
  bool saturate = true;
  FloatFormat division{};  ///< The format in which x may be divided by its scale.

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const int64_t group = group_of(position);
    const double x = context.value(kX, position);
    const double scale = value_or(context, kScale, group, 1);
    const double zero = value_or(context, kZero, group, 0);
    if (!to_codes) {
      const double y = (x - zero) * scale;
      return {y, context.arithmetic.slack(magnitude(y) / 2, magnitude(y))};
    }
    Estimate steps = steps_of(context, x, scale);
    if (division.is_narrow()) {
      const double narrow = round_to(division, round_to(division, x) / round_to(division, scale));
      steps = {narrow, steps.slack + magnitude(narrow - steps.value)};
    }
    if (!is_float(context.result().dtype)) return code_of(context, position, steps, zero);
    steps.value = round_to(context.arithmetic.compute, steps.value) + zero;
    if (!saturate) return steps;
    // Opsets differ on whether infinity saturates in a format that has none.
    const FloatFormat format = format_of(context.result().dtype);
    if (!is_finite(x) && format.special == SpecialCodes::kMinusZero)
      steps.exemption = Exemption::kNonfinite;
    if (magnitude(steps.value) - (is_finite(steps.slack) ? steps.slack : 0) > format.largest())
      steps.slack = 0;
    steps.value = math::clamp(steps.value, -format.largest(), format.largest());
    return steps;
  }

 private:
  [[nodiscard]] int64_t group_of(int64_t position) const {
    if (block == 0) return length == 1 ? 0 : position / inner % length;
    const int64_t line = position / inner / length;
    return (line * math::divide_up(length, block) + position / inner % length / block) * inner +
           position % inner;
  }
};

#ifndef __CUDA_ARCH__
namespace {

Reference read_groups(Signature& signature, DType codes) {
  const int64_t typed_axis = signature.integer("axis", 1);
  const int64_t block = signature.integers("block_size", 1, 0, 0).front();
  const int64_t scales = signature.has_input(kScale) ? signature.input(kScale).count() : 1;
  if (signature.has_input(kScale)) expect_scale(signature, kScale);
  expect_zero_point(signature, kZero, codes);
  if (signature.has_input(kZero) && signature.input(kZero).count() != scales)
    signature.reject("it needs as many zero points as scales");
  if (scales == 1) return {};
  const Operand x = operand_of(signature.input(kX));
  const int32_t axis = signature.axis(typed_axis, x.rank);
  Shape expected{x.shape[axis]};
  if (block > 0) {
    expected = signature.shape(kX);
    expected[axis] = math::divide_up(expected[axis], block);
  }
  if (signature.shape(kScale) != expected)
    signature.reject("it needs one scale, or scales of the shape {}", shape_text(expected));
  return {.length = x.shape[axis], .inner = x.span(axis + 1, x.rank), .block = block};
}

Plan plan_quantize(Signature& signature) {
  signature.expect_inputs(1, 3);
  const DType codes = out_dtype(
      signature, signature.has_input(kZero) ? signature.input(kZero).dtype : DType::kUInt8);
  if (size_of(codes) > 2 || is_half(codes) || codes == DType::kBool || codes >= DType::kFloat8E8M0)
    signature.reject("its codes must be integers of 8 or 16 bits, or float8");
  Reference reference = read_groups(signature, codes);
  reference.to_codes = true;
  reference.saturate = signature.flag("saturate", true);
  if (signature.has("precision")) {
    reference.division = format_of(parse_name<DType>(signature.word("precision"), "precision"));
  } else if (signature.has_input(kScale) && is_half(signature.input(kScale).dtype)) {
    reference.division = format_of(signature.input(kScale).dtype);
  }
  return {reference, codes, signature.shape(kX)};
}

Plan plan_dequantize(Signature& signature) {
  signature.expect_inputs(2, 3);
  const Reference reference = read_groups(signature, signature.input(kX).dtype);
  const DType dtype = out_dtype(signature, signature.input(kScale).dtype);
  if (!is_float(dtype)) signature.reject("'out_dtype' must be a float");
  return {reference, dtype, signature.shape(kX)};
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return {{"quantize", plan_quantize}, {"dequantize", plan_dequantize}};
}
#endif

}  // namespace firstdiff::ops::quantize
