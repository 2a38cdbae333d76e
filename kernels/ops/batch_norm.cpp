// Batch normalisation with given statistics.
#include "kernels/shapes/op.h"
#ifndef __CUDA_ARCH__
#include "kernels/ops/norm_shapes.h"
#include "kernels/shapes/geometry.h"
#endif

namespace firstdiff::ops::batch_norm {

struct Reference {
  static constexpr const char* kModule = "batch_norm";

  double epsilon = 0;

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Operand& input = context.input(0);
    const int64_t channel = position / input.span(2, input.rank) % input.shape[1];
    const double x = input.real(input.at(position));
    const double bias = context.has(2) ? context.value(2, channel) : 0;
    const double mean = context.value(3, channel);
    const double gain = (context.has(1) ? context.value(1, channel) : 1) /
                        math::sqrt(context.value(4, channel) + epsilon);
    // Libraries often compute x * gain + (bias - mean * gain), which cancels if x is near the mean.
    const double scale = (magnitude(x) + magnitude(mean)) * magnitude(gain) + magnitude(bias);
    return {(x - mean) * gain + bias, context.arithmetic.slack(1.5 * scale, 2 * scale), 0,
            overflow_exemption(context.arithmetic, scale)};
  }
};

#ifndef __CUDA_ARCH__
namespace {

double read_epsilon(Signature& signature) { return signature.real("epsilon", 1e-5); }

Plan plan(Signature& signature) {
  signature.expect_inputs(1, 5);
  if (!signature.has_input(3) || !signature.has_input(4)) {
    signature.reject("it needs 5 operands, of which only the scale and the bias may be left out");
  }
  const Shape shape = signature.shape(0);
  if (shape.size() < 2) signature.reject("the input needs a batch axis and a channel axis");
  for (int i = 1; i < 5; ++i) {
    if (!signature.has_input(i)) continue;
    if (signature.shape(i) != Shape{shape[1]} || !is_float(signature.input(i).dtype)) {
      signature.reject("operand {} needs one float for each of the {} channels", i, shape[1]);
    }
  }
  Plan result(Reference{read_epsilon(signature)}, signature.float_dtype(0, 1), shape);
  // A CPU computes a strided batch in the dtype of its statistics.
  if (is_narrow_float(signature.input(4).dtype) && has_strided_input(signature))
    result.stepwise_outputs = {0};
  return result;
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"batch_norm", plan}}; }
#endif

}  // namespace firstdiff::ops::batch_norm

#ifndef __CUDA_ARCH__
double firstdiff::batch_norm_epsilon(const Call& call) {
  Signature signature(*call.layer, call.inputs);
  return ops::batch_norm::read_epsilon(signature);
}
#endif
