// What products and convolutions of 8-bit codes share. Also compiled as GPU code.
#pragma once

#include "kernels/ops/quantization.h"
#include "kernels/reference/coded_product.h"

namespace firstdiff::ops::integer_product {

enum Input { kA, kB, kAZero, kBZero, kBias, kAScale, kBScale, kResultScale, kResultZero, kInputs };

/// A quicker real() for int8 and uint8.
inline double byte_code(const Operand& codes, int64_t offset) {
#ifndef __CUDA_ARCH__
  if (codes.source != nullptr) return codes.real(offset);
#endif
  const uint8_t byte = static_cast<const uint8_t*>(codes.data)[offset];
  return codes.dtype == DType::kInt8 && byte >= 128 ? byte - 256 : byte;
}

/// The sum of `depth` products of two readers' factors. Each reader has subtracted its `zero`.
template <class Factors>
Sum sum_of_products(const Context& context, Factors a, Factors b, int64_t depth) {
  Sum sum;
  if (context.arithmetic.shortcut != Shortcut::kSaturatedPairs) {
    for (int64_t k = 0; k < depth; ++k) sum.total += a.next() * b.next();
    return sum;
  }
  // x86's vpmaddubsw multiplies unsigned by signed codes, and saturates the sum of each two.
  const double a_shift = a.zero + (context.input(kA).dtype == DType::kInt8 ? 128 : 0);
  const double b_shift = b.zero - (context.input(kB).dtype == DType::kUInt8 ? 128 : 0);
  for (int64_t first = 0; first < depth; first += 2) {
    double pair = 0;
    for (int64_t k = first; k < math::min(first + 2, depth); ++k) {
      const double left = a.next();
      const double right = b.next();
      sum.total += left * right;
      pair += (left + a_shift) * (right + b_shift);
    }
    sum.total += math::clamp(pair, -32768.0, 32767.0) - pair;
  }
  return sum;
}

/// The result for an exact `total` of the terms and the bias. `a` and `b` are the factors' scales.
inline Estimate scaled(const Context& context, int64_t position, double total, double a, double b) {
  if (!context.has(kAScale)) return exact_integer(to_integer(total));
  const double multiplier = a * b / value_or(context, kResultScale, 0, 1);
  Estimate result{total * multiplier, context.arithmetic.slack(magnitude(total * multiplier), 0)};
  // The multiplier may be computed in the scales' dtype.
  if (const FloatFormat format = format_of(context.input(kAScale).dtype); format.is_narrow()) {
    result.slack += magnitude(result.value) *
                    (format.spacing(a * b) / magnitude(a * b) +
                     format.spacing(multiplier) / magnitude(multiplier)) /
                    2;
  }
  if (!context.has(kResultScale)) return result;
  return code_of(context, position, result, value_or(context, kResultZero, 0, 0));
}

#ifndef __CUDA_ARCH__
/// Checks the dtypes of all operands, and returns that of the result.
inline DType result_dtype(const Signature& signature) {
  signature.expect_inputs(2, kInputs);
  expect_zero_point(signature, kAZero, byte_code_dtype(signature, kA));
  expect_zero_point(signature, kBZero, byte_code_dtype(signature, kB));
  if (signature.has_input(kBias) && signature.input(kBias).dtype != DType::kInt32)
    signature.reject("the bias must be int32");
  if (signature.input_count() <= kAScale) return DType::kInt32;
  expect_scale(signature, kAScale);
  expect_scale(signature, kBScale);
  if (signature.input_count() <= kResultScale) return DType::kFloat32;
  expect_scale(signature, kResultScale);
  expect_one_number(signature, kResultScale);
  expect_one_number(signature, kResultZero);
  return byte_code_dtype(signature, signature.has_input(kResultZero) ? kResultZero : kA);
}
#endif

}  // namespace firstdiff::ops::integer_product
