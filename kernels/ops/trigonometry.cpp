// The tangent, and the inverse and hyperbolic functions. unary.cpp has the sine and the cosine.
#include "kernels/shapes/op.h"

namespace firstdiff::ops::trigonometry {

#ifdef __CUDA_ARCH__
extern "C" double __nv_atan2(double, double);
inline double angle(double y, double x) { return __nv_atan2(y, x); }
#else
inline double angle(double y, double x) { return __builtin_atan2(y, x); }
#endif

enum class Kind { kTan, kAsin, kAcos, kAtan, kSinh, kCosh, kAsinh, kAcosh, kAtanh };

struct Reference {
  static constexpr const char* kModule = "trigonometry";

  Kind kind = Kind::kTan;

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const double x = context.value(0, position);
    const double size = magnitude(x);
    const auto inexact = [&](double y, double scale) {
      return Estimate{y, context.arithmetic.slack(scale)};
    };
    // Fast versions are accurate relative to 1, and not relative to a small result.
    const auto near_one = [&](double y) { return inexact(y, 1 + magnitude(y)); };
    const auto odd = [&](double y) { return __builtin_copysign(y, x); };
    switch (kind) {
      case Kind::kTan: {
        // The error of reducing the argument is magnified by the slope.
        const double y = math::sin(x) / math::cos(x);
        return inexact(y, 1 + magnitude(y) + size / 2 * (1 + y * y));
      }
      case Kind::kAsin: return near_one(angle(x, math::sqrt((1 - x) * (1 + x))));
      case Kind::kAcos: return near_one(angle(math::sqrt((1 - x) * (1 + x)), x));
      case Kind::kAtan: return near_one(angle(x, 1));
      case Kind::kAsinh:
        return near_one(odd(size > kHuge
                                ? log_of_twice(size)
                                : math::log1p(size + x * x / (1 + math::sqrt(1 + x * x)))));
      case Kind::kAcosh:
        if (x < 1) return {kNaN};
        return near_one(x > kHuge ? log_of_twice(x)
                                  : math::log1p(x - 1 + math::sqrt((x - 1) * (x + 1))));
      case Kind::kAtanh: return near_one(odd(math::log1p(2 * size / (1 - size)) / 2));
      default: {
        // Two factors keep the result finite for as long as it can be. A kernel's exp(x) overflows
        // sooner.
        const double root = math::exp(size / 2);
        const double cosh = root / 2 * root + 0.5 / root / root;
        Estimate y =
            inexact(kind == Kind::kCosh ? cosh : cosh * math::tanh(x), cosh * (1 + size / 2));
        y.exemption = overflow_exemption(context.arithmetic, root * root);
        return y;
      }
    }
  }

 private:
  static constexpr double kHuge = 0x1p28;  ///< From here on, 1 is lost beside x * x.

  static double log_of_twice(double x) { return math::log(x) + math::log(2); }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature, Kind kind) {
  signature.expect_inputs(1, 1);
  return {Reference{kind}, signature.float_dtype(), signature.shape(0)};
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return define_kinds({"tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"},
                      plan);
}
#endif

}  // namespace firstdiff::ops::trigonometry
