// The gradients of activation functions: dy times a slope, from the function's input or its result.
#include "kernels/op.h"

namespace firstdiff::ops::activation_gradient {

enum class Kind {
  kRelu,
  kSigmoid,
  kTanh,
  kSilu,
  kGelu,
  kGeluTanh,  // Chosen by an attribute of gelu_backward.
};

/// A derivative, and the size of the numbers whose rounding it inherits.
struct Slope {
  double value;
  double scale;
};

struct Reference {
  static constexpr const char* kModule = "activation_gradient";

  Kind kind = Kind::kRelu;
  double threshold = 0;

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Arithmetic& arithmetic = context.arithmetic;
    const double dy = context.broadcast(0, position).value;
    const double x = context.broadcast(1, position).value;
    if (kind == Kind::kRelu) {
      // A kernel may round the threshold to x's dtype, and may compare either way round.
      const double rounded = round_to(format_of(context.input(1).dtype), threshold);
      return unspecified({x > threshold ? dy : 0}, is_nan(x) || (x > threshold) != (x > rounded));
    }
    const auto [slope, scale] = slope_at(x);
    // At infinity the formulas give infinity * 0, and the limit is a number.
    if (kind >= Kind::kSilu && magnitude(x) == kInfinity) return unspecified({kNaN});
    Estimate estimate{dy * slope, arithmetic.slack(magnitude(dy) * scale)};
    // A 16-bit step may be subnormal before or after it meets dy.
    if (arithmetic.operand_roundoff > 0) {
      estimate.allow_rounding((1 + magnitude(dy)) * arithmetic.result.spacing(0));
    }
    if (!is_finite(dy) || x * x > arithmetic.compute.largest()) {
      estimate.leeway = Leeway::kNonfinite;
    }
    return estimate;
  }

 private:
  /// The slope of x * sigmoid(z), given z and x * dz/dx. A sigmoid is accurate relative to 1, and
  /// the second factor magnifies that until the sigmoid saturates.
  static Slope gated(double z, double stretch, double saturated) {
    const double gate = 1 / (1 + math::exp(-z));
    const double rest = 1 / (1 + math::exp(z));
    return {gate + stretch * gate * rest, 2 + math::min(magnitude(stretch), saturated) / 2};
  }

  [[nodiscard]] Slope slope_at(double x) const {
    constexpr double kRate = 1.5957691216057308;  // Twice the root of 2 / pi.
    constexpr double kCubic = 0.044715;
    switch (kind) {
      case Kind::kSigmoid: return {x * (1 - x), magnitude(x) + x * x};
      case Kind::kTanh: return {1 - x * x, 1 + x * x};
      case Kind::kSilu: return gated(x, x, 20);
      case Kind::kGelu:
        return {math::erfc(-x * 0.7071067811865476) / 2 + x * math::exp(-x * x / 2) * kRate / 4, 2};
      default:
        return gated(kRate * x * (1 + kCubic * x * x), kRate * x * (1 + 3 * kCubic * x * x), 48);
    }
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature, Kind kind) {
  signature.expect_inputs(2, 2);
  Reference reference{kind, kind == Kind::kRelu ? signature.real("threshold", 0) : 0};
  if (kind == Kind::kGelu && signature.choice<bool>("approximate", {"none", "tanh"})) {
    reference.kind = Kind::kGeluTanh;
  }
  return {reference, signature.float_dtype(), signature.broadcast_inputs()};
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return define_kinds(
      {"relu_backward", "sigmoid_backward", "tanh_backward", "silu_backward", "gelu_backward"},
      plan);
}
#endif

}  // namespace firstdiff::ops::activation_gradient
