// The activation functions of a recurrent layer, applied to a number that has a slack. Also
// compiled as GPU code.
#pragma once

#include "kernels/reference/context.h"

namespace firstdiff::ops {

struct GateFunction {
  enum Kind : int32_t {
    kSigmoid,
    kTanh,
    kRelu,
    kSoftsign,
    kSoftplus,
    kLeakyRelu,
    kThresholdedRelu,
    kElu,
    kAffine,
    kScaledTanh,
    kHardSigmoid
  };

  Kind kind = kSigmoid;
  double alpha = 0;
  double beta = 0;

  [[nodiscard]] double at(double x) const {
    switch (kind) {
      case kSigmoid: return 1 / (1 + math::exp(-x));
      case kTanh: return math::tanh(x);
      case kRelu: return math::max(x, 0.0);
      case kSoftsign: return x / (1 + magnitude(x));
      case kSoftplus: return math::max(x, 0.0) + math::log1p(math::exp(-magnitude(x)));
      case kLeakyRelu: return x >= 0 ? x : alpha * x;
      case kThresholdedRelu: return x <= alpha ? 0 : x;
      case kElu: return x >= 0 ? x : alpha * math::expm1(x);
      case kAffine: return alpha * x + beta;
      case kScaledTanh: return alpha * math::tanh(beta * x);
      default: return math::clamp(alpha * x + beta, 0.0, 1.0);
    }
  }

  /// The error of the function itself. Polynomials are accurate relative to 1, and not relative to
  /// a small result.
  [[nodiscard]] double own_slack(const Arithmetic& arithmetic, double y) const {
    if (kind == kSigmoid || kind == kTanh) return arithmetic.slack(1, magnitude(y));
    return arithmetic.slack(magnitude(y) +
                            (kind == kRelu ? 0 : 1 + magnitude(alpha) + magnitude(beta)));
  }

  /// The function of x, after x is clipped to [-clip, clip].
  [[nodiscard]] Estimate of(const Context& context, const Estimate& x,
                            double clip = kInfinity) const {
    const auto clipped = [&](double value) { return at(math::clamp(value, -clip, clip)); };
    const double y = clipped(x.value);
    if (!context.judging) return {y};
    const double moved = math::max(magnitude(clipped(x.value - x.slack) - y),
                                   magnitude(clipped(x.value + x.slack) - y));
    return {y, moved + own_slack(context.arithmetic, y)};
  }
};

}  // namespace firstdiff::ops
