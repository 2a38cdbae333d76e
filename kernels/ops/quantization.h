// Rounding a real number to an integer code (docs/internals/quantized.md). Also compiled as GPU
// code.
#pragma once

#include "kernels/shapes/op.h"

namespace firstdiff::ops {

inline double value_or(const Context& context, int input, int64_t position, double fallback) {
  return context.has(input) ? context.value(input, position) : fallback;
}

/// The result's code for a real number of `steps.value` steps from the zero point. If a tie lies
/// within `steps.slack` of that number, the code on its other side is right too.
inline Estimate code_of(const Context& context, int64_t position, const Estimate& steps,
                        double zero) {
  const DType dtype = context.result().dtype;
  const double codes = power_of_two(8 * static_cast<int>(size_of(dtype)));
  const double lowest = is_signed_integer(dtype) ? -codes / 2 : 0;
  const auto code = [&](double real) {
    return math::clamp(math::nearest(real) + zero, lowest, lowest + codes - 1);
  };
  if (is_nan(steps.value)) return unspecified(exact_integer(to_integer(lowest)));
  const FloatFormat& compute = context.arithmetic.compute;
  if (context.judging && is_finite(steps.slack)) {
    // A kernel may add the zero point before it rounds.
    const double slack = steps.slack + compute.roundoff() * magnitude(zero);
    const Estimate found = context.under_test(position);
    if (found.value >= code(steps.value - slack) && found.value <= code(steps.value + slack))
      return found;
  }
  return exact_integer(to_integer(code(round_to(compute, steps.value))));
}

/// x / scale. A kernel may multiply by the reciprocal, or use a fast division.
inline Estimate steps_of(const Context& context, double x, double scale) {
  return {x / scale, context.arithmetic.slack(magnitude(x / scale) / 2, 0)};
}

/// The operands of the `quantized_` ops: the result's scale and zero point, and then for each
/// tensor its codes, its scale and its zero point. A zero point may be left out.
struct QuantizedOperands {
  enum { kResultScale, kResultZero, kFirstCodes };
  static constexpr int kEach = 3;

  static constexpr int codes(int tensor) { return kFirstCodes + kEach * tensor; }
  static double scale(const Context& context, int tensor) {
    return context.value(codes(tensor) + 1, 0);
  }
  static double zero(const Context& context, int tensor) {
    return value_or(context, codes(tensor) + 2, 0, 0);
  }

  /// The real number that the code at `offset` stands for.
  static double real(const Context& context, int tensor, int64_t offset) {
    return (context.input(codes(tensor)).real(offset) - zero(context, tensor)) *
           scale(context, tensor);
  }

  /// The result's code for a real number.
  static Estimate code(const Context& context, int64_t position, const Estimate& real) {
    const double step = context.value(kResultScale, 0);
    Estimate steps = steps_of(context, real.value, step);
    steps.slack += real.slack / magnitude(step);
    return code_of(context, position, steps, value_or(context, kResultZero, 0, 0));
  }
};

#ifndef __CUDA_ARCH__
inline DType byte_code_dtype(const Signature& signature, int input) {
  const DType dtype = signature.input(input).dtype;
  if (dtype != DType::kInt8 && dtype != DType::kUInt8)
    signature.reject("operand {} must be int8 or uint8", input);
  return dtype;
}

inline void expect_scale(const Signature& signature, int input) {
  if (!signature.has_input(input) || !is_float(signature.input(input).dtype))
    signature.reject("operand {} is a scale, and must be a float", input);
}

inline void expect_zero_point(const Signature& signature, int input, DType codes) {
  if (signature.has_input(input) && signature.input(input).dtype != codes)
    signature.reject("operand {} is a zero point, and must be {}", input, name_of(codes));
}

inline void expect_one_number(const Signature& signature, int input) {
  if (signature.has_input(input) && signature.input(input).count() != 1)
    signature.reject("operand {} must be one number", input);
}

/// Checks the QuantizedOperands of so many tensors, and returns the dtype of all codes.
inline DType check_quantized_operands(const Signature& signature, int tensors) {
  const int first = QuantizedOperands::kFirstCodes;
  for (int tensor = 0; tensor < tensors; ++tensor) {
    const int codes = QuantizedOperands::codes(tensor);
    if (!signature.has_input(codes) ||
        byte_code_dtype(signature, codes) != signature.input(first).dtype)
      signature.reject("it needs codes of one dtype as operand {}", codes);
  }
  const DType dtype = signature.input(first).dtype;
  for (int scale = 0; scale < QuantizedOperands::codes(tensors);
       scale += QuantizedOperands::kEach) {
    expect_scale(signature, scale);
    expect_one_number(signature, scale);
    expect_zero_point(signature, scale + 1, dtype);
    expect_one_number(signature, scale + 1);
  }
  return dtype;
}
#endif

}  // namespace firstdiff::ops
