// Arithmetic on broadcast operands.
#include "kernels/shapes/op.h"

namespace firstdiff::ops::binary {

/// Those up to kMean take any number of operands.
enum class Kind { kAdd, kMul, kMin, kMax, kMean, kSub, kDiv, kPrelu, kPow, kMod };

struct Reference {
  static constexpr const char* kModule = "binary";

  Kind kind = Kind::kAdd;
  bool sign_of_dividend = false;  ///< For kMod: as C's fmod, not Python's %.

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const DType dtype = context.result().dtype;
    Estimate y = context.broadcast(0, position);
    int count = 1;
    for (; context.has(count); ++count) {
      const Estimate b = context.broadcast(count, position);
      const Exemption so_far = y.exemption;
      if (kind == Kind::kMin || kind == Kind::kMax) {
        const bool take_b = kind == Kind::kMin ? is_less(dtype, b, y) : is_less(dtype, y, b);
        y = unspecified(take_b || is_nan(b.value) ? b : y, is_nan(y.value) || is_nan(b.value));
      } else {
        y = is_float(dtype) ? of_floats(context.arithmetic, y, b.value)
                            : of_integers(dtype, y, b, is_float(context.input(count).dtype));
      }
      y.exemption = math::max(y.exemption, so_far);
    }
    if (kind == Kind::kMean) return {y.value / count, y.slack / count};
    return y;
  }

 private:
  /// What y loses if 1 / y is stored in `format`, where it may be subnormal or overflow.
  static double lost_in_reciprocal(const FloatFormat& format, double y) {
    if (!is_finite(y * y)) return 0;
    return y * format.largest() < 1 ? y : y * y * format.spacing(0) / 2;
  }

  /// `a` carries the slack of the operands before it.
  [[nodiscard]] Estimate of_floats(const Arithmetic& arithmetic, const Estimate& a,
                                   double b) const {
    const double x = a.value;
    const auto relative = [&](double y, double steps) {
      return Estimate{y, arithmetic.slack(magnitude(y) * steps, 2 * magnitude(y) * steps)};
    };
    // With more than two operands, any order is allowed, and so is rounding after each step.
    const auto sum = [&](double y) {
      const double operands = magnitude(x) + magnitude(b);
      const double earlier = a.slack > 0 ? a.slack + arithmetic.result.roundoff() * operands : 0;
      return Estimate{y, earlier + arithmetic.slack(operands / 2, operands)};
    };
    switch (kind) {
      case Kind::kAdd:
      case Kind::kMean: return sum(x + b);
      case Kind::kSub: return sum(x - b);
      case Kind::kMul: {
        Estimate y = relative(x * b, 0.5);
        if (a.slack > 0) y.slack += (a.slack + arithmetic.result.spacing(x)) * magnitude(b);
        return y;
      }
      case Kind::kDiv: return relative(x / b, 1);
      case Kind::kPrelu: return unspecified(x >= 0 ? a : relative(x * b, 0.5), is_nan(x));
      case Kind::kPow: {  // Computed as exp(b log x), which magnifies the logarithm's error.
        const double exponent = x == 0 ? 0 : magnitude(b * math::log(magnitude(x)));
        Estimate y = relative(math::pow(x, b), 1 + (exponent + magnitude(b)) / 2);
        if (arithmetic.shortcut == Shortcut::kFewSteps) {  // One step may round the exponent.
          const double moved = magnitude(math::pow(x, round_to(arithmetic.result, b)) - y.value);
          if (is_finite(moved)) y.allow_rounding(moved);
          if (b < 0) y.allow_rounding(lost_in_reciprocal(arithmetic.result, magnitude(y.value)));
        }
        return y;
      }
      default: {
        const double rest = math::fmod(x, b);
        if (sign_of_dividend || rest == 0 || (rest < 0) == (b < 0)) return {rest};
        return relative(rest + b, 1);
      }
    }
  }

  /// Integers wrap around.
  [[nodiscard]] Estimate of_integers(DType dtype, const Estimate& a, const Estimate& b,
                                     bool b_is_float) const {
    const auto x = static_cast<uint64_t>(a.integer);
    const auto y = static_cast<uint64_t>(b.integer);
    const auto wrapped = [](uint64_t bits) { return exact_integer(static_cast<int64_t>(bits)); };
    switch (kind) {
      case Kind::kAdd: return wrapped(x + y);
      case Kind::kSub: return wrapped(x - y);
      case Kind::kMul: return wrapped(x * y);
      case Kind::kPrelu: return a.value >= 0 ? a : wrapped(x * y);
      case Kind::kPow: return power(a, b, b_is_float);
      default: break;
    }
    if (y == 0) return unspecified({});
    if (!is_signed_integer(dtype)) return wrapped(kind == Kind::kDiv ? x / y : x % y);
    if (b.integer == -1) return wrapped(kind == Kind::kDiv ? 0 - x : 0);
    if (kind == Kind::kDiv) return exact_integer(a.integer / b.integer);
    const int64_t rest = a.integer % b.integer;
    const bool keep = sign_of_dividend || rest == 0 || (rest < 0) == (b.integer < 0);
    return exact_integer(keep ? rest : rest + b.integer);
  }

  static Estimate power(const Estimate& base, const Estimate& exponent, bool exponent_is_float) {
    const double real = math::pow(base.value, exponent.value);
    const bool whole = !exponent_is_float || exponent.value == math::floor(exponent.value);
    if (!whole || exponent.value < 0) {
      return unspecified(exact_integer(to_integer(real)), !is_finite(real));
    }
    uint64_t result = 1;
    auto factor = static_cast<uint64_t>(base.integer);
    for (auto rest = static_cast<uint64_t>(to_integer(exponent.value)); rest > 0; rest /= 2) {
      if (rest % 2 == 1) result *= factor;
      factor *= factor;
    }
    // Libraries that go through float64 cannot give the low bits of a larger result.
    return unspecified(exact_integer(static_cast<int64_t>(result)), magnitude(real) > 0x1p53);
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature, Kind kind) {
  if (kind <= Kind::kMean) {
    signature.expect_inputs(1, Signature::kAnyNumber);
  } else {
    signature.expect_inputs(2, 2);
  }
  const DType dtype = kind == Kind::kMean
                          ? signature.float_dtype()
                          : signature.dtype(0, kind == Kind::kPow ? 1 : Signature::kAnyNumber);
  return {Reference{kind, kind == Kind::kMod && signature.flag("fmod")}, dtype,
          signature.broadcast_inputs()};
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return define_kinds({"add", "mul", "min", "max", "mean", "sub", "div", "prelu", "pow", "mod"},
                      plan);
}
#endif

}  // namespace firstdiff::ops::binary
