// Softmax and its logarithm.
#include "kernels/op.h"
#ifndef __CUDA_ARCH__
#include "kernels/ops/geometry.h"
#endif

namespace firstdiff::ops::softmax {

struct Reference {
  static constexpr const char* kModule = "softmax";
  static constexpr int kStages = 1;
  enum Column { kMaximum, kTotal, kTotalSlack };

  int64_t length = 0;  ///< Of each line that is normalised.
  int64_t inner = 0;   ///< Positions between neighbours in a line.
  bool logarithm = false;

  [[nodiscard]] int64_t table_rows(const Context& context, int /*stage*/) const {
    return length == 0 ? 0 : context.input(0).size / length;
  }

  [[nodiscard]] Row table_row(const Context& context, int /*stage*/, int64_t line) const {
    const Operand& x = context.input(0);
    const int64_t start = line / inner * length * inner + line % inner;
    const auto value = [&](int64_t i) { return x.real(x.at(start + i * inner)); };
    double maximum = -kInfinity;
    for (int64_t i = 0; i < length; ++i) maximum = math::max(maximum, value(i));
    const Sum sum = sum_of(context.arithmetic, [&](const auto& visit) {
      for (int64_t i = 0; i < length; ++i) visit(math::exp(value(i) - maximum));
    });
    const double relative = sum.slack(context.arithmetic) / sum.total;
    if (!logarithm) return {maximum, sum.total, relative};
    // The total becomes its logarithm, which keeps the rest even if the maximum's 1 swamps it.
    double rest = 0;
    for (int64_t i = 0; i < length; ++i)
      rest += value(i) < maximum ? math::exp(value(i) - maximum) : 0;
    return {maximum, sum.total < 1.5 ? math::log1p(rest) : math::log(sum.total), relative};
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const int64_t line = position / inner / length * inner + position % inner;
    const double x = context.input(0).real(context.input(0).at(position));
    const double maximum = context.table(0, line, kMaximum);
    const double total = context.table(0, line, kTotal);
    const double relative = context.table(0, line, kTotalSlack);
    const Arithmetic& arithmetic = context.arithmetic;
    // A line that is all -infinity gives NaN by the formula, and zeros in some libraries.
    if (maximum == -kInfinity) return unspecified({kNaN});
    if (!is_finite(total)) return {kNaN, 0, 0, Leeway::kNonfinite};
    const double operands = magnitude(x) + magnitude(maximum);
    if (logarithm) return {x - maximum - total, arithmetic.slack(operands + total) + relative};
    const double y = math::exp(x - maximum) / total;
    if (y == 0) return {0, arithmetic.underflow()};
    // An absolute error in the exponent is a relative one in the result. Kernels that scale x and
    // the maximum before they subtract lose more, but none does so for huge masks. Nor are
    // operands too coarse to leave anything of the result an excuse.
    const double exponent = maximum - x + math::min(magnitude(maximum), 64.0) / 4 + 1;
    Estimate estimate{y,
                      arithmetic.slack(y * exponent, y * math::min(operands, 32.0)) + y * relative};
    // cuDNN keeps the exponentials in the output, and so in its dtype, until it has their sum.
    estimate.allow_rounding(arithmetic.result.spacing(y * total) / 2 / total);
    return estimate;
  }
};

#ifndef __CUDA_ARCH__
namespace {

SoftmaxGeometry read_geometry(Signature& signature) {
  signature.expect_inputs(1, 1);
  const int32_t axis = signature.axis(signature.integer("axis", -1), signature.rank(0));
  return {axis, signature.flag("flatten") ? signature.rank(0) : axis + 1,
          signature.op() == "log_softmax"};
}

Plan plan(Signature& signature) {
  const auto [first, end, logarithm] = read_geometry(signature);
  const Operand x = operand_of(signature.input(0));
  return {Reference{x.span(first, end), x.span(end, x.rank), logarithm}, signature.float_dtype(),
          signature.shape(0)};
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"softmax", plan}, {"log_softmax", plan}}; }
#endif

}  // namespace firstdiff::ops::softmax

#ifndef __CUDA_ARCH__
firstdiff::SoftmaxGeometry firstdiff::softmax_geometry(const Call& call) {
  Signature signature(*call.layer, call.inputs);
  return ops::softmax::read_geometry(signature);
}
#endif
