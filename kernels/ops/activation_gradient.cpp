// The gradients of activation functions: dy times a slope, from the function's input or its result.
#include "kernels/shapes/op.h"

namespace firstdiff::ops::activation_gradient {

enum class Kind {
  kRelu,
  kClip,
  kHardSigmoid,
  kHardSwish,
  kLeakyRelu,
  kSigmoid,
  kTanh,
  kElu,
  kSoftplus,
  kMish,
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
  double low = 0;  ///< kRelu and kClip pass dy on between these.
  double high = kInfinity;
  double alpha = 1;
  double gamma = 1;
  bool from_result = false;  ///< kElu is given the result, not the input.

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Arithmetic& arithmetic = context.arithmetic;
    const double dy = context.broadcast(0, position).value;
    const double x = context.broadcast(1, position).value;
    if (kind <= Kind::kClip) {
      // A kernel may round the limits to x's dtype, and may compare either way round.
      const FloatFormat format = format_of(context.input(1).dtype);
      const auto between = [&](double a, double b) {
        return x > a && (kind == Kind::kRelu || x < b);
      };
      const bool passes = between(low, high);
      const bool agreed = passes == between(round_to(format, low), round_to(format, high));
      return unspecified({passes ? dy : 0}, is_nan(x) || !agreed);
    }
    if (kind <= Kind::kLeakyRelu) {
      // Releases of PyTorch differ on the side that hard_swish's corners belong to.
      if (is_nan(x) || (kind == Kind::kHardSwish && magnitude(x) == 3)) return unspecified({dy});
      if (kind == Kind::kHardSigmoid ? magnitude(x) >= 3 : kind == Kind::kHardSwish && x < -3) {
        return {};
      }
    }
    const auto [slope, scale] = slope_at(x);
    // At infinity the formulas give infinity * 0, and the limit is a number.
    if (kind >= Kind::kMish && magnitude(x) == kInfinity) return unspecified({kNaN});
    Estimate estimate{dy * slope, arithmetic.slack(magnitude(dy) * scale)};
    // A 16-bit intermediate may be subnormal before or after it is multiplied by dy.
    if (arithmetic.operand_roundoff > 0) {
      estimate.allow_rounding((1 + magnitude(dy)) * arithmetic.result.spacing(0));
    }
    if (!is_finite(dy) || x * x > arithmetic.compute.largest()) {
      estimate.exemption = Exemption::kNonfinite;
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
      case Kind::kHardSigmoid: return {1.0 / 6, 1.0 / 6};
      case Kind::kHardSwish: return {x > 3 ? 1 : x / 3 + 0.5, 1};
      case Kind::kLeakyRelu: return {x > 0 ? 1 : alpha, x > 0 ? 0 : magnitude(alpha)};
      case Kind::kElu: {
        const double floor = alpha * gamma;
        if (x > 0) return {gamma, magnitude(gamma)};
        return {from_result ? x + floor : floor * math::exp(x), magnitude(floor)};
      }
      case Kind::kSoftplus: return {1 / (1 + math::exp(-x)), 1};
      case Kind::kMish: {  // x * t, where t = tanh(softplus(x)) = 1 - rest, and 1 - t^2 cancels.
        const double rest = 2 / (1 + (1 + math::exp(x)) * (1 + math::exp(x)));
        return {1 - rest + x * rest * (2 - rest) / (1 + math::exp(-x)),
                2 + math::min(magnitude(x), 10.0)};
      }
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
  Reference reference{kind};
  if (kind == Kind::kRelu) reference.low = signature.real("threshold", 0);
  if (kind == Kind::kLeakyRelu) reference.alpha = signature.real("alpha", 0.01);
  if (kind == Kind::kClip) {
    reference.low = signature.real("min");
    reference.high = signature.real("max");
  }
  if (kind == Kind::kElu) {
    reference.alpha = signature.real("alpha", 1);
    reference.gamma = signature.real("gamma", 1);
    reference.from_result = signature.flag("from_result");
  }
  if (kind == Kind::kGelu && signature.choice<bool>("approximate", {"none", "tanh"})) {
    reference.kind = Kind::kGeluTanh;
  }
  Plan result(reference, signature.float_dtype(), signature.broadcast_inputs());
  if (kind == Kind::kSigmoid || kind == Kind::kTanh) result.stepwise_outputs = {0};
  return result;
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return define_kinds(
      {"relu_backward", "clip_backward", "hard_sigmoid_backward", "hard_swish_backward",
       "leaky_relu_backward", "sigmoid_backward", "tanh_backward", "elu_backward",
       "softplus_backward", "mish_backward", "silu_backward", "gelu_backward"},
      plan);
}
#endif

}  // namespace firstdiff::ops::activation_gradient
