// Mathematical functions of one operand.
#include "kernels/shapes/op.h"

namespace firstdiff::ops::unary {

/// Those up to kRound also take integers.
enum class Kind {
  kNeg,
  kAbs,
  kSign,
  kFloor,
  kCeil,
  kRound,
  kReciprocal,
  kSqrt,
  kRsqrt,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kErf,
  kSin,
  kCos,
};

struct Reference {
  static constexpr const char* kModule = "unary";

  Kind kind = Kind::kNeg;

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Estimate operand = context.broadcast(0, position);
    if (!is_float(context.result().dtype)) return of_integer(operand);
    const double x = operand.value;
    const auto inexact = [&](double y, double scale) {
      return Estimate{y, context.arithmetic.slack(magnitude(scale))};
    };
    switch (kind) {
      case Kind::kNeg: return {-x};
      case Kind::kAbs: return {magnitude(x)};
      case Kind::kSign:
        return unspecified({x > 0 ? 1 : math::max(x < 0 ? -1 : x, -1.0)}, is_nan(x));
      case Kind::kFloor: return {math::floor(x)};
      case Kind::kCeil: return {math::ceil(x)};
      case Kind::kRound: return {math::nearest(x)};
      case Kind::kReciprocal: return inexact(1 / x, 1 / x);
      case Kind::kSqrt: return inexact(math::sqrt(x), math::sqrt(x));
      case Kind::kRsqrt: return inexact(1 / math::sqrt(x), 1 / math::sqrt(x));
      // exp(x) is computed as 2^(x log2 e), and rounding that product costs |x| roundoffs.
      case Kind::kExp: return inexact(math::exp(x), math::exp(x) * (1 + magnitude(x) / 2));
      // These two exist to be accurate near zero.
      case Kind::kExpm1:
        return inexact(math::expm1(x), math::expm1(x) * (1 + math::max(x, 0.0) / 2));
      case Kind::kLog1p: return inexact(math::log1p(x), math::log1p(x));
      // Fast versions of the others are accurate relative to 1, and not relative to a small result.
      case Kind::kLog: return inexact(math::log(x), 1 + magnitude(math::log(x)));
      case Kind::kErf: return inexact(math::erf(x), 1);
      case Kind::kSin: return inexact(math::sin(x), 1 + magnitude(x) / 2);
      default: return inexact(math::cos(x), 1 + magnitude(x) / 2);
    }
  }

 private:
  [[nodiscard]] Estimate of_integer(const Estimate& x) const {
    if (kind == Kind::kSign) return x.value < 0 ? exact_integer(-1) : truth(x.value > 0);
    if (kind != Kind::kNeg && (kind != Kind::kAbs || x.value >= 0)) return x;
    return exact_integer(static_cast<int64_t>(0 - static_cast<uint64_t>(x.integer)));
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature, Kind kind) {
  signature.expect_inputs(1, 1);
  return {Reference{kind}, kind <= Kind::kRound ? signature.dtype() : signature.float_dtype(),
          signature.shape(0)};
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return define_kinds({"neg", "abs", "sign", "floor", "ceil", "round", "reciprocal", "sqrt",
                       "rsqrt", "exp", "expm1", "log", "log1p", "erf", "sin", "cos"},
                      plan);
}
#endif

}  // namespace firstdiff::ops::unary
