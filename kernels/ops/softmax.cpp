// Softmax, its logarithm, and their gradients.
#include "kernels/shapes/op.h"
#ifndef __CUDA_ARCH__
#include "kernels/shapes/geometry.h"
#endif

namespace firstdiff::ops::softmax {

struct Reference {
  static constexpr const char* kModule = "softmax";
  static constexpr int kStages = 1;
  enum Column { kMaximum, kTotal, kTotalSlack, kMayOverflow };

  int64_t length = 0;  ///< The length of each line that is normalised.
  int64_t inner = 0;   ///< Positions between neighbours in a line.
  bool logarithm = false;
  bool backward = false;  ///< The operands are dy and the forward result.

  [[nodiscard]] int64_t table_rows(const Context& context, int /*stage*/) const {
    return length == 0 ? 0 : context.input(0).size / length;
  }

  [[nodiscard]] Row table_row(const Context& context, int /*stage*/, int64_t line) const {
    const Operand& x = context.input(0);
    const int64_t start = line / inner * length * inner + line % inner;
    if (backward) return gradient_row(context, start);
    const auto value = [&](int64_t i) { return x.real(x.at(start + i * inner)); };
    double maximum = -kInfinity;
    for (int64_t i = 0; i < length; ++i) maximum = math::max(maximum, value(i));
    const Sum sum = sum_of(context.arithmetic, [&](const auto& visit) {
      for (int64_t i = 0; i < length; ++i) visit(math::exp(value(i) - maximum));
    });
    const double relative = sum.slack(context.arithmetic) / sum.total;
    if (!logarithm) return {maximum, sum.total, relative};
    // Store the total's logarithm. log1p() keeps the other terms even if they are tiny beside 1.
    double rest = 0;
    for (int64_t i = 0; i < length; ++i)
      rest += value(i) < maximum ? math::exp(value(i) - maximum) : 0;
    return {maximum, sum.total < 1.5 ? math::log1p(rest) : math::log(sum.total), relative};
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const int64_t line = position / inner / length * inner + position % inner;
    if (backward) return gradient(context, position, line);
    const double x = context.value(0, position);
    const double maximum = context.table(0, line, kMaximum);
    const double total = context.table(0, line, kTotal);
    const double relative = context.table(0, line, kTotalSlack);
    const Arithmetic& arithmetic = context.arithmetic;
    // A line that is all -infinity gives NaN by the formula, and zeros in some libraries.
    if (maximum == -kInfinity) return unspecified({kNaN});
    if (!is_finite(total)) return {kNaN, 0, 0, Exemption::kNonfinite};
    const double operands = magnitude(x) + magnitude(maximum);
    if (logarithm) {
      // A kernel may add the logarithm to the maximum first. If the maximum is a huge mask, that
      // loses the whole logarithm, but nothing more.
      constexpr double kSmallestMask = 1024;
      const double slack = arithmetic.slack(operands + total);
      const double beside_mask = arithmetic.slack(maximum - x + total) + total;
      return {
          x - maximum - total,
          (magnitude(maximum) < kSmallestMask ? slack : math::min(slack, beside_mask)) + relative};
    }
    const double y = math::exp(x - maximum) / total;
    if (y == 0) return {0, arithmetic.underflow()};
    // An absolute error in the exponent is a relative one in the result. Kernels that scale x and
    // the maximum before they subtract lose more, but none does so for huge masks. The operands'
    // share is capped too, so that coarse operands do not excuse any result at all.
    const double exponent = maximum - x + math::min(magnitude(maximum), 64.0) / 4 + 1;
    Estimate estimate{y,
                      arithmetic.slack(y * exponent, y * math::min(operands, 32.0)) + y * relative};
    // cuDNN keeps the exponentials in the output, and so in its dtype, until it has their sum.
    estimate.allow_rounding(arithmetic.result.spacing(y * total) / 2 / total);
    return estimate;
  }

 private:
  /// What a 16-bit product loses if it is subnormal, where steps may be kept in 16 bits.
  static double lost_below(const Arithmetic& arithmetic) {
    return arithmetic.operand_roundoff > 0 ? arithmetic.result.spacing(0) / 2 : 0;
  }

  /// The sum of dy * y, or for the logarithm that of dy.
  [[nodiscard]] Row gradient_row(const Context& context, int64_t start) const {
    const Arithmetic& arithmetic = context.arithmetic;
    const Sum sum = sum_of(arithmetic, [&](const auto& visit) {
      for (int64_t at = start; at < start + length * inner; at += inner) {
        const double term = context.value(0, at) * (logarithm ? 1 : context.value(1, at));
        // Adding zero is exact, and the gradient of a loss is zero for all classes but one.
        if (term != 0) visit(term);
      }
    });
    const double lost = logarithm ? 0 : static_cast<double>(sum.terms) * lost_below(arithmetic);
    return {0, sum.total, sum.slack(arithmetic) + lost, sum.may_overflow(arithmetic) ? 1.0 : 0.0};
  }

  /// Both gradients are an element's own part less its share of the line's sum. The two may cancel,
  /// so the error follows their sizes and not the result's.
  [[nodiscard]] Estimate gradient(const Context& context, int64_t position, int64_t line) const {
    const Arithmetic& arithmetic = context.arithmetic;
    const double y = context.value(1, position);
    const double total = context.table(0, line, kTotal);
    const double own = context.value(0, position) * (logarithm ? 1 : y);
    const double share = logarithm ? math::exp(y) : y;
    // An absolute error in the exponent is a relative one in the result.
    const double steps = logarithm && share > 0 ? 1 + magnitude(y) / 2 : 1;
    Estimate estimate{own - share * total,
                      arithmetic.slack(magnitude(own) + steps * magnitude(share * total)) +
                          magnitude(share) * context.table(0, line, kTotalSlack) +
                          magnitude(total) * arithmetic.underflow()};
    estimate.allow_rounding(2 * lost_below(arithmetic));
    if (!is_finite(total) || context.table(0, line, kMayOverflow) != 0) {
      estimate.exemption = Exemption::kNonfinite;
    }
    return estimate;
  }
};

#ifndef __CUDA_ARCH__
namespace {

SoftmaxGeometry read_geometry(Signature& signature) {
  const int32_t axis = signature.axis(signature.integer("axis", -1), signature.rank(0));
  return {axis, signature.flag("flatten") ? signature.rank(0) : axis + 1,
          signature.op().starts_with("log")};
}

DType output_dtype(Signature& signature) {
  const DType operands = signature.float_dtype();
  if (!signature.has("out_dtype")) return operands;
  const std::string wanted = signature.word("out_dtype");
  // Float32 and the 16-bit dtypes all require the same arithmetic.
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
    if (operands != DType::kFloat64 && wanted == name_of(dtype)) return dtype;
  }
  if (wanted != name_of(operands)) {
    signature.reject("'out_dtype' is '{}'; it may change only among float32, float16 and bfloat16",
                     wanted);
  }
  return operands;
}

Plan plan(Signature& signature) {
  const bool backward = signature.op().ends_with("backward");
  signature.expect_inputs(backward ? 2 : 1, backward ? 2 : 1);
  if (backward) expect_gradient(signature, signature.shape(1));
  const auto [first, end, logarithm] = read_geometry(signature);
  const Operand x = operand_of(signature.input(0));
  Plan result(Reference{x.span(first, end), x.span(end, x.rank), logarithm, backward},
              output_dtype(signature), signature.shape(0));
  result.cancels = backward;
  if (backward || logarithm) result.stepwise_outputs = {0};
  return result;
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return {{"softmax", plan},
          {"log_softmax", plan},
          {"softmax_backward", plan},
          {"log_softmax_backward", plan}};
}
#endif

}  // namespace firstdiff::ops::softmax

#ifndef __CUDA_ARCH__
firstdiff::SoftmaxGeometry firstdiff::softmax_geometry(const Call& call) {
  Signature signature(*call.layer, call.inputs);
  return ops::softmax::read_geometry(signature);
}
#endif
