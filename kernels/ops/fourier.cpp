// Discrete Fourier transforms, of whole lines or of frames. The last axis holds the real part and,
// if it has two elements, the imaginary one.
#include "kernels/ops/doubt.h"
#include "kernels/shapes/op.h"

namespace firstdiff::ops::fourier {

constexpr double kPi = 3.141592653589793;

struct Reference {
  static constexpr const char* kModule = "fourier";
  static constexpr int kStages = 1;  ///< The roots of unity.

  int64_t length = 0;
  int64_t samples = 0;  ///< How many inputs each transform reads. The rest count as zeros.
  int32_t axis = 0;     ///< The input's axis that is transformed.
  int64_t hop = 0;  ///< If not 0, the result is [batch, frames, bins, 2], of frames so far apart.
  bool inverse = false;
  bool mirrored = false;  ///< The input is the first half of a real signal's spectrum.

  [[nodiscard]] int64_t table_rows(const Context& /*context*/, int /*stage*/) const {
    return length;
  }

  [[nodiscard]] Row table_row(const Context& /*context*/, int /*stage*/, int64_t row) const {
    const double angle =
        (inverse ? 2 : -2) * kPi * static_cast<double>(row) / static_cast<double>(length);
    // Exact zeros keep the imaginary parts of real bins at 0.
    const bool upright = 4 * row == length || 4 * row == 3 * length;
    return {upright ? 0 : math::cos(angle), 2 * row % length == 0 ? 0 : math::sin(angle)};
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    Dims index = context.result().index_of(position);
    const int last = context.result().rank - 1;
    const bool imaginary = index[last] == 1;
    const int64_t bin = index[hop > 0 ? 2 : axis];
    if (hop > 0) {
      index = {index[0], index[1] * hop};
    } else {
      index[axis] = index[last] = 0;
    }
    const Bin sum = transform(context, context.input(0).at(index), bin);
    const double gain = inverse ? 1 / static_cast<double>(length) : 1;
    Estimate estimate{gain * (imaginary ? sum.imaginary : sum.real)};
    if (!is_finite(sum.squares)) return unspecified(estimate);
    if (sum.squares == 0 && !context.arithmetic.compute.is_float64()) return estimate;
    // An FFT mixes all inputs and both parts, so the noise does not depend on the roots' sizes.
    const double size = gain * (math::sqrt(sum.squares) +
                                math::sqrt(math::square(sum.real) + math::square(sum.imaginary)));
    const auto count = static_cast<double>(length);
    estimate.slack = context.arithmetic.slack((math::sqrt(count) + kPi) * size, 4 * size);
    estimate.exemption = overflow_exemption(context.arithmetic, size / gain * count);
    if ((length & (length - 1)) == 0) return estimate;
    // Bluestein's algorithm takes the sines of angles up to pi * length, which it has rounded.
    const double widest = estimate.slack + context.arithmetic.slack(kPi * count * size, 0);
    estimate.slack = math::max(estimate.slack, math::min(widest, size / 256));
    return doubtful_up_to(context, position, estimate, widest);
  }

 private:
  struct Bin {
    double real = 0;
    double imaginary = 0;
    double squares = 0;  ///< Of the inputs.
  };

  [[nodiscard]] Bin transform(const Context& context, int64_t start, int64_t bin) const {
    const Operand& x = context.input(0);
    const bool complex = x.rank > axis + 1 && x.shape[x.rank - 1] == 2;
    Bin sum;
    for (int64_t i = 0, root = 0; i < samples; ++i) {
      double weight = context.has(1) ? context.value(1, i) : 1;
      if (mirrored && i > 0 && 2 * i < length) weight *= 2;
      const int64_t offset = start + i * x.strides[axis];
      const double real = weight * x.real(offset);
      const double imaginary = complex ? weight * x.real(offset + x.strides[x.rank - 1]) : 0;
      const double cosine = context.table(0, root, 0);
      const double sine = context.table(0, root, 1);
      sum.real += real * cosine - imaginary * sine;
      sum.imaginary += real * sine + imaginary * cosine;
      sum.squares += real * real + imaginary * imaginary;
      root += root + bin < length ? bin : bin - length;
    }
    return sum;
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan planned(const Signature& signature, const Reference& reference, const Shape& shape) {
  Plan result(reference, signature.float_dtype(), shape);
  result.cancels = true;
  result.doubt = "at this length, the errors of Bluestein's algorithm could hide a fault";
  return result;
}

void expect_parts(const Signature& signature, int64_t parts) {
  if (parts != 1 && parts != 2)
    signature.reject("the last axis must hold a real part, or a real and an imaginary one");
}

Plan plan_dft(Signature& signature) {
  signature.expect_inputs(1, 1);
  Shape shape = signature.shape(0);
  const int32_t axis = signature.axis(signature.integer("axis", -2), signature.rank(0));
  expect_parts(signature, shape.back());
  if (axis == signature.rank(0) - 1) signature.reject("it cannot transform the last axis");
  const bool inverse = signature.flag("inverse");
  const bool onesided = signature.flag("onesided");
  const bool mirrored = inverse && onesided;
  const int64_t length =
      signature.integers("length", 1, 1, mirrored ? 2 * (shape[axis] - 1) : shape[axis]).front();
  const int64_t half = length / 2 + 1;
  const Reference reference{
      length, std::min(shape[axis], mirrored ? half : length), axis, 0, inverse, mirrored};
  shape[axis] = onesided && !inverse ? half : length;
  shape.back() = mirrored ? 1 : 2;
  return planned(signature, reference, shape);
}

Plan plan_stft(Signature& signature) {
  signature.expect_inputs(1, 2);
  const Shape x = signature.shape(0);
  if (x.size() != 2 && x.size() != 3)
    signature.reject("the signal must be [batch, samples] or [batch, samples, parts]");
  if (x.size() == 3) expect_parts(signature, x[2]);
  const int64_t hop = signature.integers("hop", 1, 1).front();
  const int64_t length =
      signature.integers("length", 1, 1, signature.has_input(1) ? signature.input(1).count() : x[1])
          .front();
  if (signature.has_input(1) && signature.shape(1) != Shape{length})
    signature.reject("the window must be as long as a frame, {}", length);
  if (length > x[1]) signature.reject("a frame of {} is longer than the signal", length);
  const int64_t bins = signature.flag("onesided", true) ? length / 2 + 1 : length;
  return planned(signature, {length, length, 1, hop}, {x[0], (x[1] - length) / hop + 1, bins, 2});
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"dft", plan_dft}, {"stft", plan_stft}}; }
#endif

}  // namespace firstdiff::ops::fourier
