// Activation functions.
#include "kernels/shapes/op.h"

namespace firstdiff::ops::activation {

enum class Kind {
  kRelu,
  kLeakyRelu,
  kThresholdedRelu,
  kElu,
  kCelu,
  kSelu,
  kSigmoid,
  kTanh,
  kSilu,
  kHardSigmoid,
  kHardSwish,
  kSoftplus,
  kSoftsign,
  kMish,
  kShrink,
  kGelu,
  kGeluTanh,  // Chosen by an attribute of gelu.
};

/// A result, and the size of the numbers whose rounding it inherits.
struct Value {
  double y;
  double scale;
};

inline double sigmoid(double x) { return 1 / (1 + math::exp(-x)); }
inline double softplus(double x) {
  return math::max(x, 0.0) + math::log1p(math::exp(-magnitude(x)));
}

struct Reference {
  static constexpr const char* kModule = "activation";

  Kind kind = Kind::kRelu;
  double alpha = 0;
  double beta = 0;

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    Estimate x = context.broadcast(0, position);
    if (context.has(1)) x.value += context.broadcast(1, position).value;
    if (!is_float(context.result().dtype)) return x.value > 0 ? x : exact_integer(0);
    // These are written with max() or a comparison, which may drop a NaN or keep it.
    const bool selects = kind <= Kind::kSelu || kind == Kind::kHardSigmoid || kind == Kind::kShrink;
    if (is_nan(x.value)) return unspecified({kNaN}, selects);
    const auto [y, scale] = apply(x.value);
    // In 16-bit steps sigmoid and tanh are not polynomials, so their error scales with the result.
    // At -infinity any result passes, since the formula gives -infinity * 0 and the limit 0.
    const bool saturates = kind == Kind::kSigmoid || kind == Kind::kTanh;
    const double sensitivity =
        saturates ? math::min(scale, magnitude(y) * (2 + magnitude(x.value))) : scale;
    return unspecified({y, context.arithmetic.slack(scale, sensitivity)}, is_nan(y));
  }

 private:
  // Polynomial sigmoid, tanh and erf, and formulas such as exp(x) - 1 and log(1 + exp(x)), are
  // accurate relative to 1 and not to a small result. So each counts as a number of size 1.
  [[nodiscard]] Value apply(double x) const {
    const auto gated = [&](double gate) { return Value{x * gate, 2 * magnitude(x)}; };
    const auto exponential = [&](double rate) {
      return Value{x > 0 ? beta * x : beta * alpha * math::expm1(x * rate),
                   magnitude(beta * (x > 0 ? x : alpha))};
    };
    switch (kind) {
      case Kind::kRelu: return {math::max(x, 0.0), 0};
      case Kind::kLeakyRelu: return x >= 0 ? Value{x, 0} : Value{alpha * x, magnitude(alpha * x)};
      case Kind::kThresholdedRelu: return {x > alpha ? x : 0, 0};
      case Kind::kElu:
      case Kind::kSelu: return exponential(1);
      case Kind::kCelu: return exponential(1 / alpha);
      case Kind::kSigmoid: return {sigmoid(x), 1};
      case Kind::kTanh: return {math::tanh(x), 1};
      case Kind::kSilu: return gated(sigmoid(alpha * x));
      case Kind::kHardSigmoid:
        return {math::clamp(alpha * x + beta, 0.0, 1.0), 1 + magnitude(beta)};
      case Kind::kHardSwish: return gated(math::clamp(x / 6 + 0.5, 0.0, 1.0));
      case Kind::kSoftplus: return {softplus(x), 1 + softplus(x)};
      case Kind::kSoftsign: return {x / (1 + magnitude(x)), math::min(magnitude(x), 1.0)};
      case Kind::kMish: return gated(math::tanh(softplus(x)));
      case Kind::kShrink:
        if (x >= -alpha && x <= alpha) return {0, 0};
        return {x < -alpha ? x + beta : x - beta, (magnitude(x) + magnitude(beta)) / 2};
      case Kind::kGelu: return gated(math::erfc(-x * 0.7071067811865476) / 2);
      default: return gated(sigmoid(1.5957691216057308 * (x + 0.044715 * x * x * x)));
    }
  }
};

#ifndef __CUDA_ARCH__
namespace {

Reference read_parameters(Signature& signature, Kind kind) {
  switch (kind) {
    case Kind::kLeakyRelu: return {kind, signature.real("alpha", 0.01)};
    case Kind::kSilu:
    case Kind::kThresholdedRelu:
    case Kind::kElu:
    case Kind::kCelu: return {kind, signature.real("alpha", 1), 1};
    case Kind::kSelu:
      return {kind, signature.real("alpha", 1.6732632423543772),
              signature.real("gamma", 1.0507009873554805)};
    case Kind::kHardSigmoid:
      return {kind, signature.real("alpha", 0.2), signature.real("beta", 0.5)};
    case Kind::kShrink: return {kind, signature.real("lambda", 0.5), signature.real("bias", 0)};
    case Kind::kGelu:
      return {signature.choice<bool>("approximate", {"none", "tanh"}) ? Kind::kGeluTanh : kind};
    default: return {kind};
  }
}

Plan plan(Signature& signature, Kind kind) {
  signature.expect_inputs(1, kind == Kind::kGelu ? 2 : 1);
  if (signature.broadcast_inputs() != signature.shape(0))
    signature.reject("the bias must broadcast to the input without enlarging it");
  return {read_parameters(signature, kind),
          kind == Kind::kRelu ? signature.dtype() : signature.float_dtype(), signature.shape(0)};
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return define_kinds(
      {"relu", "leaky_relu", "thresholded_relu", "elu", "celu", "selu", "sigmoid", "tanh", "silu",
       "hard_sigmoid", "hard_swish", "softplus", "softsign", "mish", "shrink", "gelu"},
      plan);
}
#endif

}  // namespace firstdiff::ops::activation
