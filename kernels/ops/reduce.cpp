// Reductions over any set of axes.
#include "kernels/shapes/op.h"
#ifndef __CUDA_ARCH__
#include "kernels/ops/out_dtype.h"
#endif

namespace firstdiff::ops::reduce {

/// Those up to kLogSum are sums of a function of each element.
enum class Kind { kSum, kMean, kL1, kSumSquare, kL2, kLp, kLogSum, kLogSumExp, kProd, kMax, kMin };

/// The reduction of a stretch of elements. Two of them can be merged.
struct Partial {
  double value = 0;      ///< The sum, the product or the extreme.
  double companion = 0;  ///< The sum of the squared terms, or the product of the factors above 1.
  int64_t integer = 0;
  double shift = 0;  ///< kLogSumExp: `value` is the sum of exp(x - shift).
};

struct Reference {
  static constexpr const char* kModule = "reduce";
  static constexpr int kStages = 1;
  /// Longer reductions are cut into segments, so that one thread does not do all the work.
  static constexpr int64_t kSegment = 16384;

  Kind kind = Kind::kSum;
  View kept;  ///< The input's axes in two sets, as shapes and strides.
  View reduced;
  double p = 0;  ///< The exponent of kLp.

  [[nodiscard]] int64_t segments() const { return math::divide_up(reduced.count(), kSegment); }

  [[nodiscard]] int64_t table_rows(const Context& /*context*/, int /*stage*/) const {
    return segments() > 1 ? kept.count() * segments() : 0;
  }

  [[nodiscard]] Row table_row(const Context& context, int /*stage*/, int64_t row) const {
    const auto count = math::max<int64_t>(segments(), 1);
    return __builtin_bit_cast(Row, segment(context, row / count, row % count));
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const DType dtype = context.input(0).dtype;
    Partial all = segments() > 1 ? identity(dtype) : segment(context, position, 0);
    for (int64_t i = 0; segments() > 1 && i < segments(); ++i)
      merge(dtype, all, __builtin_bit_cast(Partial, context.row(0, position * segments() + i)));
    if (kind >= Kind::kMax) return unspecified({all.value, 0, all.integer}, is_nan(all.value));
    if (!is_float(dtype)) return of_integers(all);
    return kind <= Kind::kLogSum ? of_sum(context, position, all) : of_others(context, all);
  }

 private:
  [[nodiscard]] Partial identity(DType dtype) const {
    if (kind == Kind::kProd) return {1, 1, 1};
    if (kind < Kind::kMax) return {0, 0, 0, -kInfinity};
    const bool is_signed = is_signed_integer(dtype);
    const unsigned unused = unused_bits(dtype) + (is_signed ? 1 : 0);
    const auto most = static_cast<int64_t>(~uint64_t{0} >> unused);
    if (kind == Kind::kMin) return {kInfinity, 0, most};
    return {-kInfinity, 0, is_signed ? -most - 1 : 0};
  }

  [[nodiscard]] double term(double x) const {
    if (kind == Kind::kSumSquare || kind == Kind::kL2) return x * x;
    if (kind == Kind::kLp) return math::pow(magnitude(x), p);
    return kind == Kind::kL1 ? magnitude(x) : x;
  }

  [[nodiscard]] Partial single(const Estimate& x) const {
    if (kind == Kind::kLogSumExp) return {x.value == -kInfinity ? 0.0 : 1.0, 0, 0, x.value};
    if (kind > Kind::kLogSumExp) return {x.value, math::max(1.0, magnitude(x.value)), x.integer};
    auto bits = static_cast<uint64_t>(x.integer);
    if (kind == Kind::kSumSquare || kind == Kind::kL2) bits *= bits;
    if (kind == Kind::kL1 && x.value < 0) bits = 0 - bits;
    const double value = term(x.value);
    return {value, value * value, static_cast<int64_t>(bits)};
  }

  void merge(DType dtype, Partial& a, const Partial& b) const {
    const auto x = static_cast<uint64_t>(a.integer);
    const auto y = static_cast<uint64_t>(b.integer);
    if (kind <= Kind::kLogSum) {
      a = {a.value + b.value, a.companion + b.companion, static_cast<int64_t>(x + y)};
    } else if (kind == Kind::kProd) {
      a = {a.value * b.value, a.companion * b.companion, static_cast<int64_t>(x * y)};
    } else if (kind == Kind::kLogSumExp) {
      const double shift = math::max(a.shift, b.shift);
      const auto share = [&](const Partial& part) {
        return part.shift == shift ? part.value : part.value * math::exp(part.shift - shift);
      };
      a = {share(a) + share(b), 0, 0, shift};
    } else {
      const Estimate first{a.value, 0, a.integer};
      const Estimate second{b.value, 0, b.integer};
      const bool better =
          kind == Kind::kMax ? is_less(dtype, first, second) : is_less(dtype, second, first);
      if (better || is_nan(b.value)) a = b;
    }
  }

  [[nodiscard]] Partial segment(const Context& context, int64_t position, int64_t index) const {
    const Operand& x = context.input(0);
    const int64_t base = kept.offset_of(position);
    const int64_t end = math::min((index + 1) * kSegment, reduced.count());
    Partial partial = identity(x.dtype);
    for (int64_t i = index * kSegment; i < end; ++i) {
      merge(x.dtype, partial, single(copy_of(x, base + reduced.offset_of(i))));
    }
    return partial;
  }

  [[nodiscard]] Estimate of_integers(const Partial& all) const {
    if (kind == Kind::kL2) return exact_integer(to_integer(math::sqrt(all.value)));
    if (kind != Kind::kMean) return exact_integer(all.integer);
    return reduced.count() == 0 ? unspecified({}) : exact_integer(all.integer / reduced.count());
  }

  [[nodiscard]] Estimate of_sum(const Context& context, int64_t position,
                                const Partial& all) const {
    const Arithmetic& arithmetic = context.arithmetic;
    const int64_t count = reduced.count();
    const int64_t base = kept.offset_of(position);
    Sum sum{all.value, all.companion, count};
    if (arithmetic.thorough) {
      sum = sum_of(arithmetic, [&](const auto& visit) {
        for (int64_t i = 0; i < count; ++i) {
          visit(term(context.input(0).real(base + reduced.offset_of(i))));
        }
      });
    }
    if (kind == Kind::kMean) return unspecified(sum.mean(arithmetic, count), count == 0);
    const Estimate total = sum.estimate(arithmetic);
    if (kind == Kind::kL2) {
      const double y = math::sqrt(total.value);
      return {y, math::sqrt(total.value + total.slack) - y + arithmetic.slack(y), 0,
              total.exemption};
    }
    if (kind == Kind::kLp) return root_of(arithmetic, total);
    if (kind != Kind::kLogSum) return total;
    const double y = math::log(total.value);
    // Within its slack the sum may be zero or negative, and then any logarithm may come out.
    return unspecified(
        {y, arithmetic.slack(1 + magnitude(y)) - math::log1p(-total.slack / total.value), 0,
         total.exemption},
        total.value != 0 && magnitude(total.value) <= total.slack);
  }

  /// A power t is off by t * (1 + |log t|) roundoffs. For K terms with the total T, the sum of
  /// t * |log t| is at most T * (|log T| + log K).
  [[nodiscard]] Estimate root_of(const Arithmetic& arithmetic, const Estimate& total) const {
    const auto count = static_cast<double>(reduced.count());
    const auto noise = [](double power, double terms) {
      return power > 0 ? power * (1 + magnitude(math::log(power)) + math::log(terms)) : 0;
    };
    const auto root = [&](double sum) { return math::pow(math::max(sum, 0.0), 1 / p); };
    const double slack = total.slack + count * arithmetic.underflow() +
                         arithmetic.slack(noise(total.value, count), p * total.value);
    const double y = math::pow(total.value, 1 / p);
    const double moved = math::max(root(total.value + slack) - y, y - root(total.value - slack));
    // If the powers overflow even float64, libraries differ: some scale them first.
    return unspecified({y, moved + arithmetic.slack(noise(y, 1), y), 0, total.exemption},
                       slack == kInfinity);
  }

  [[nodiscard]] Estimate of_others(const Context& context, const Partial& all) const {
    const Arithmetic& arithmetic = context.arithmetic;
    const auto count = static_cast<double>(reduced.count());
    // Equal elements round the same way each time, so their errors add up.
    const double steps = math::sqrt(count) + (arithmetic.thorough ? count / kNoiseMultiple : 0);
    if (kind == Kind::kProd) {
      // A partial product may leave the range, and the later factors magnify what underflow lost.
      const bool stepwise = arithmetic.operand_roundoff > 0;
      const bool may_overflow =
          all.companion > (stepwise ? arithmetic.result : arithmetic.compute).largest();
      const double lost =
          (stepwise ? arithmetic.result.spacing(0) : arithmetic.underflow()) * all.companion;
      return {all.value,
              arithmetic.slack(steps * magnitude(all.value), count * magnitude(all.value)) +
                  (may_overflow ? 0 : lost),
              0, may_overflow ? Exemption::kNonfinite : Exemption::kNone};
    }
    const double y = all.shift + math::log(all.value);
    return {
        y,
        arithmetic.slack(2 * steps + magnitude(all.shift) + magnitude(y), magnitude(all.shift) + 1),
        0, is_finite(y) ? Exemption::kNone : Exemption::kNonfinite};
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature, Kind kind) {
  signature.expect_inputs(1, 1);
  const View& x = signature.input(0);
  const bool all = !signature.has("axes");
  std::set<int> axes;
  for (const int64_t axis : all ? Shape{} : signature.integers("axes")) {
    axes.insert(signature.axis(axis, x.rank));
  }
  const bool keepdims = signature.flag("keepdims", true);
  Reference reference{kind, {.rank = 0}, {.rank = 0}};
  Shape shape;
  for (int axis = 0; axis < x.rank; ++axis) {
    const bool reduced = all || axes.contains(axis);
    View& set = reduced ? reference.reduced : reference.kept;
    set.shape[set.rank] = x.shape[axis];
    set.strides[set.rank++] = x.strides[axis];
    if (!reduced || keepdims) shape.push_back(reduced ? 1 : x.shape[axis]);
  }
  if (kind == Kind::kLp) {
    reference.p = signature.real("p");
    if (reference.p <= 0 || !is_finite(reference.p)) {
      signature.reject("'p' is {}, but must be finite and above 0", reference.p);
    }
  }
  const bool needs_floats = kind >= Kind::kLp && kind <= Kind::kLogSumExp;
  const DType operand = needs_floats ? signature.float_dtype() : signature.dtype();
  Plan result(reference, kind <= Kind::kLp ? widened_dtype(signature) : operand, shape);
  result.cancels = kind == Kind::kSum || kind == Kind::kMean;
  // Threads store their shares of a long sum, and some releases store the sum along each axis.
  if (reference.reduced.count() >= kShortestSplitSum * kShortestSplitSum ||
      (result.cancels && reference.reduced.rank > 1 && reference.kept.count() > 1 &&
       reference.reduced.count() >= kShortestSplitSum)) {
    result.stepwise_outputs = {0};
  }
  return result;
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return define_kinds(
      {"reduce_sum", "reduce_mean", "reduce_l1", "reduce_sum_square", "reduce_l2", "reduce_lp",
       "reduce_log_sum", "reduce_log_sum_exp", "reduce_prod", "reduce_max", "reduce_min"},
      plan);
}
#endif

}  // namespace firstdiff::ops::reduce
