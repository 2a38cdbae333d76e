// Local response normalisation across channels.
#include "kernels/ops/line.h"
#include "kernels/shapes/op.h"

namespace firstdiff::ops::lrn {

struct Reference {
  static constexpr const char* kModule = "lrn";

  int64_t size = 1;
  double alpha = 0;
  double beta = 0;
  double bias = 0;

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const auto [number, channel] = line_place(context.input(0), 1, position);
    const Line line(context.input(0), 1, number);
    const int64_t end = math::min(channel + size / 2 + 1, line.length);
    double window = 0;
    double largest = 0;
    for (int64_t i = 0; i < end; ++i) {
      const double square = math::square(line[i].value);
      largest = is_nan(square) ? kInfinity : math::max(largest, square);
      if (i >= channel - (size - 1) / 2) window += square;
    }
    const double base = bias + alpha / static_cast<double>(size) * window;
    const double y = line[channel].value / math::pow(base, beta);

    // Libraries slide one sum along the channels, adding a square and taking one away. It keeps
    // the errors of every earlier window, and any infinity.
    const Arithmetic& arithmetic = context.arithmetic;
    const double peak = magnitude(bias) + magnitude(alpha) * largest;
    const double steps = math::sqrt(2 * static_cast<double>(end));
    const double relative = arithmetic.slack(steps * peak, magnitude(base)) / magnitude(base);
    const double power = 2 + magnitude(beta * math::log(magnitude(base))) / 2;
    return unspecified({y, magnitude(y * beta) * relative + arithmetic.slack(magnitude(y) * power)},
                       largest > arithmetic.compute.largest());
  }
};

#ifndef __CUDA_ARCH__
std::vector<OpDefinition> definitions() {
  return {{"lrn", [](Signature& signature) {
             signature.expect_inputs(1, 1);
             if (signature.rank(0) < 2) signature.reject("it needs a batch and channels");
             const Reference reference{signature.integers("size", 1, 1).front(),
                                       signature.real("alpha", 1e-4), signature.real("beta", 0.75),
                                       signature.real("bias", 1)};
             return Plan(reference, signature.float_dtype(), signature.shape(0));
           }}};
}
#endif

}  // namespace firstdiff::ops::lrn
