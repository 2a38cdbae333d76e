// Softmax from 8-bit codes to 8-bit codes.
#include "kernels/ops/quantization.h"

namespace firstdiff::ops::quantized_softmax {

struct Reference : QuantizedOperands {
  static constexpr const char* kModule = "quantized_softmax";
  static constexpr int kStages = 1;
  enum Column { kMaximum, kTotal, kTotalSlack };

  int64_t length = 0;  ///< The length of each line that is normalised.
  int64_t inner = 0;   ///< Positions between neighbours in a line.

  [[nodiscard]] int64_t table_rows(const Context& context, int /*stage*/) const {
    return length == 0 ? 0 : context.input(codes(0)).size / length;
  }

  [[nodiscard]] Row table_row(const Context& context, int /*stage*/, int64_t line) const {
    const int64_t start = line / inner * length * inner + line % inner;
    double maximum = -kInfinity;
    for (int64_t i = 0; i < length; ++i)
      maximum = math::max(maximum, value(context, start + i * inner));
    // Codes repeat, so their roundings may add up, and integers get no second explanation.
    Arithmetic arithmetic = context.arithmetic;
    arithmetic.thorough = context.judging;
    const Sum sum = sum_of(arithmetic, [&](const auto& visit) {
      for (int64_t i = 0; i < length; ++i)
        visit(math::exp(value(context, start + i * inner) - maximum));
    });
    return {maximum, sum.total, sum.slack(arithmetic)};
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Row line = context.row(0, position / inner / length * inner + position % inner);
    const double x = value(context, position);
    const double y = math::exp(x - line[kMaximum]) / line[kTotal];
    // An absolute error in the exponent is a relative one in the result.
    const double exponent = 1 + (magnitude(x) + magnitude(line[kMaximum])) / 2;
    const double slack =
        context.arithmetic.slack(y * exponent) + y * line[kTotalSlack] / line[kTotal];
    // ONNX Runtime, whose operator this is, multiplies by the reciprocal of the scale cut down to a
    // whole number. A kernel that divides by the scale is right too.
    const double step = context.value(kResultScale, 0);
    const double cut = math::floor(round_to(format_of(DType::kFloat32), 1 / step)) * step;
    const Estimate theirs = code(context, position, {y * cut, slack});
    if (!context.judging || theirs.integer == context.under_test(position).integer) return theirs;
    const Estimate exact = code(context, position, {y, slack});
    return exact.integer == context.under_test(position).integer ? exact : theirs;
  }

 private:
  static double value(const Context& context, int64_t position) {
    return real(context, 0, context.input(codes(0)).at(position));
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature) {
  signature.expect_inputs(1, Reference::codes(1));
  const DType dtype = check_quantized_operands(signature, 1);
  const Operand x = operand_of(signature.input(Reference::codes(0)));
  const int32_t axis = signature.axis(signature.integer("axis", -1), x.rank);
  const int32_t end = signature.flag("flatten") ? x.rank : axis + 1;
  return {Reference{{}, x.span(axis, end), x.span(end, x.rank)}, dtype, shape_of(x)};
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"quantized_softmax", plan}}; }
#endif

}  // namespace firstdiff::ops::quantized_softmax
