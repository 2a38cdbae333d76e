// Short formulas over operands of any dtypes, as in PyTorch's element-wise kernels and optimisers.
#include "kernels/shapes/op.h"
#ifndef __CUDA_ARCH__
#include "kernels/ops/out_dtype.h"
#include "kernels/shapes/for_each.h"
#endif

namespace firstdiff::ops::formula {

enum class Kind { kMultiplyAdd, kDivideAdd, kLerp, kRange };

/// A number that a kernel may or may not round to the result's dtype before it uses it.
struct Converted {
  double value;
  double size;
  double error = 0;
  bool overflows = false;

  Converted(const FloatFormat& format, double given) : value(given), size(magnitude(given)) {
    const double rounded = round_to(format, given);
    overflows = !is_finite(rounded);
    if (!overflows) error = magnitude(rounded - given);
  }
};

struct Reference {
  static constexpr const char* kModule = "formula";

  Kind kind = Kind::kMultiplyAdd;
  double alpha = 1;

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const auto operand = [&](int i, int64_t fallback) {
      return context.has(i) ? context.broadcast(i, position) : exact_integer(fallback);
    };
    const Estimate a = operand(0, 0);
    const Estimate b = kind == Kind::kRange ? exact_integer(position) : operand(1, 1);
    const Estimate c = operand(kind == Kind::kRange ? 1 : 2, 0);
    const DType dtype = context.result().dtype;
    if (!is_float(dtype)) {  // Integers wrap around.
      const auto bits = [](int64_t value) { return static_cast<uint64_t>(value); };
      return exact_integer(static_cast<int64_t>(
          bits(to_integer(alpha)) * bits(a.integer) * bits(b.integer) + bits(c.integer)));
    }
    const FloatFormat format = format_of(dtype);
    const Converted first(format, a.value);
    const Converted second(format, b.value);
    const Converted third(format, c.value);
    Estimate y = kind == Kind::kLerp
                     ? interpolated(context.arithmetic, first, second, third)
                     : term_plus(context.arithmetic, {format, alpha}, first, second, third);
    if (first.overflows || second.overflows || third.overflows) y.exemption = Exemption::kNonfinite;
    // PyTorch's CPU kernel of x + alpha * y rounds the product, except in whole vectors.
    if (kind == Kind::kMultiplyAdd && !context.has(1) && context.has(2) && magnitude(alpha) != 1) {
      const double product = round_to(format, alpha * a.value);
      if (is_finite(product)) y.allow_rounding(format.spacing(product) / 2);
    }
    return y;
  }

 private:
  [[nodiscard]] Estimate term_plus(const Arithmetic& arithmetic, const Converted& scale,
                                   const Converted& a, const Converted& b,
                                   const Converted& c) const {
    const auto joined = [&](double x, double y) {
      return kind == Kind::kDivideAdd ? x / y : x * y;
    };
    const double term = scale.value * joined(a.value, b.value);
    const double size = magnitude(term);
    Estimate y{term + c.value, arithmetic.slack(size + c.size / 2, 2 * size + c.size)};
    bool overflows = scale.overflows || size > arithmetic.compute.largest();
    // Any two factors may be multiplied first, and the third magnifies what underflow then loses.
    const auto meet_first = [&](double pair) {
      overflows = overflows || pair > arithmetic.compute.largest();
      if (pair > 0 && pair < arithmetic.underflow()) y.slack += size;
    };
    meet_first(scale.size * a.size);
    meet_first(joined(scale.size, b.size));
    meet_first(joined(a.size, b.size));
    const double largest =
        (scale.size + scale.error) *
        joined(a.size + a.error, b.size + (kind == Kind::kDivideAdd ? -b.error : b.error));
    if (is_finite(largest)) y.allow_rounding(magnitude(largest - size));
    y.allow_rounding(c.error);
    if (overflows || (is_finite(size) && !is_finite(largest))) y.exemption = Exemption::kNonfinite;
    return y;
  }

  /// For a weight of 1/2 or more, kernels compute end - (end - start) * (1 - weight).
  static Estimate interpolated(const Arithmetic& arithmetic, const Converted& start,
                               const Converted& end, const Converted& weight) {
    const double way = end.value - start.value;
    const double step = weight.value * way;
    Estimate y{start.value + step, arithmetic.slack(start.size + 2 * magnitude(step))};
    y.allow_rounding(start.error * magnitude(1 - weight.value) + end.error * weight.size +
                     weight.error * magnitude(way));
    if (magnitude(way) > arithmetic.compute.largest()) y.exemption = Exemption::kNonfinite;
    return y;
  }
};

#ifndef __CUDA_ARCH__
namespace {

Shape result_shape(Signature& signature, Kind kind) {
  if (kind != Kind::kRange) {
    signature.expect_inputs(kind == Kind::kLerp ? 3 : kind == Kind::kDivideAdd ? 2 : 1, 3);
    return signature.broadcast_inputs();
  }
  signature.expect_inputs(2, 2);
  if (!signature.broadcast_inputs().empty()) signature.reject("step and start must be scalars");
  return signature.integers("count", 1, 0);
}

Plan plan(Signature& signature, Kind kind) {
  const Shape shape = result_shape(signature, kind);
  const DType dtype = out_dtype(signature, signature.input(0).dtype);
  const Reference reference{kind, kind <= Kind::kDivideAdd ? signature.real("alpha", 1) : 1};
  bool whole = (kind == Kind::kMultiplyAdd || kind == Kind::kRange) &&
               reference.alpha == math::trunc(reference.alpha) &&
               magnitude(reference.alpha) <= 0x1p53;
  for (int i = 0; i < signature.input_count(); ++i) {
    whole = whole && !(signature.has_input(i) && is_float(signature.input(i).dtype));
  }
  if (!is_float(dtype) && !whole) {
    signature.reject("its result may have fractions, so 'out_dtype' cannot be {}", name_of(dtype));
  }
  return {reference, dtype, shape};
}

}  // namespace

std::vector<OpDefinition> definitions() {
  std::vector<OpDefinition> all =
      define_kinds({"multiply_add", "divide_add", "lerp", "range"}, plan);
  all.push_back({"for_each", plan_for_each});
  return all;
}
#endif

}  // namespace firstdiff::ops::formula
