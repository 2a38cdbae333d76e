// Convolution of 8-bit codes.
#include "kernels/ops/integer_product.h"
#ifndef __CUDA_ARCH__
#include "kernels/shapes/conv_rule.h"
#include "kernels/shapes/window_rule.h"
#endif

namespace firstdiff::ops::integer_conv {

using namespace integer_product;

/// Reads a window of an image, or a filter: tap by tap, and within a tap channel by channel.
class Factors {
 public:
  struct Placement {
    WindowDims size;
    WindowDims origin;
    WindowDims dilations;
    WindowDims kernel;
    int64_t channels;
    int64_t start;  ///< The offset of the first channel.
  };

  Factors(const Operand& codes, double zero_point, const Placement& placement, int64_t k)
      : zero(zero_point), codes_(codes), placement_(placement) {
    if (placement.channels == 0) return;
    move_to(k / placement.channels);
    channel_ = k % placement.channels;
  }

  double next() {
    if (channel_ == placement_.channels) move_to(tap_ + 1);
    const int64_t offset = offset_ + channel_++ * codes_.strides[1];
    return offset_ < 0 ? 0 : byte_code(codes_, offset) - zero;
  }

  double zero;

 private:
  void move_to(int64_t tap) {
    WindowDims at = window_index(tap, placement_.kernel);
    for (int axis = 0; axis < kWindowAxes; ++axis)
      at[axis] = placement_.origin[axis] + at[axis] * placement_.dilations[axis];
    offset_ = offset_within(placement_.size, at, spatial_strides(codes_), placement_.start);
    tap_ = tap;
    channel_ = 0;
  }

  const Operand& codes_;
  Placement placement_;
  int64_t tap_ = 0;
  int64_t channel_ = 0;
  int64_t offset_ = -1;  ///< Negative in the padding.
};

/// As a product: a batch is a group, a row an output channel, a column an image and a place in it.
struct Reference {
  static constexpr const char* kModule = "integer_conv";

  ProductSize size;
  Window window;
  int64_t channels = 0;  ///< The input channels of one group.

  [[nodiscard]] Factors left_factors(const Context& context, int64_t group, int64_t m,
                                     int64_t k) const {
    const Operand& w = context.input(kB);
    const int64_t filter = group * size.rows + m;
    return {w,
            parameter(context, kBZero, filter),
            {window.kernel, {}, {1, 1, 1}, window.kernel, channels, filter * w.strides[0]},
            k};
  }

  [[nodiscard]] Factors right_factors(const Context& context, int64_t group, int64_t n,
                                      int64_t k) const {
    const Operand& x = context.input(kA);
    const int64_t places = volume(window.output);
    WindowDims origin = window_index(n % places, window.output);
    for (int axis = 0; axis < kWindowAxes; ++axis)
      origin[axis] = origin[axis] * window.strides[axis] - window.pad_begin[axis];
    const int64_t start = n / places * x.strides[0] + group * channels * x.strides[1];
    return {x,
            parameter(context, kAZero, 0),
            {window.input, origin, window.dilations, window.kernel, channels, start},
            k};
  }

  [[nodiscard]] int64_t position(int64_t group, int64_t m, int64_t n) const {
    const int64_t places = volume(window.output);
    return (n / places * filters() + group * size.rows + m) * places + n % places;
  }

  [[nodiscard]] Estimate finish(const Context& context, int64_t position, const Sum& sum) const {
    const int64_t filter = position / volume(window.output) % filters();
    return scaled(context, position, sum.total + parameter(context, kBias, filter),
                  parameter(context, kAScale, 0), parameter(context, kBScale, filter));
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const int64_t places = volume(window.output);
    const int64_t filter = position / places % filters();
    const int64_t image = position / places / filters();
    const Factors x =
        right_factors(context, filter / size.rows, image * places + position % places, 0);
    const Factors w = left_factors(context, filter / size.rows, filter % size.rows, 0);
    return finish(context, position, sum_of_products(context, x, w, size.depth));
  }

 private:
  [[nodiscard]] int64_t filters() const { return size.batches * size.rows; }

  [[nodiscard]] static double parameter(const Context& context, Input input, int64_t filter) {
    return context.has(input) ? context.value(input, context.input(input).size == 1 ? 0 : filter)
                              : 0;
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature) {
  const DType dtype = result_dtype(signature);
  const Shape x = signature.shape(kA);
  const ConvGeometry geometry = read_convolution(signature, kA, signature.shape(kB), false);
  const Shape y = convolved_shape(x, signature.shape(kB), geometry);
  expect_one_number(signature, kAZero);
  expect_one_number(signature, kAScale);
  for (const int input : {kBZero, kBias, kBScale}) {
    if (signature.has_input(input) && signature.input(input).count() != 1 &&
        signature.shape(input) != Shape{y[1]})
      signature.reject("operand {} needs one value, or one for each of the {} output channels",
                       input, y[1]);
  }
  const int64_t channels = x[1] / geometry.groups;
  const ProductSize size{geometry.groups, y[1] / geometry.groups,
                         element_count(windowed_shape(x[0], 1, geometry.window)),
                         channels * volume(geometry.window.kernel)};
  return {Reference{size, geometry.window, channels}, dtype, y};
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"integer_conv", plan}}; }
#endif

}  // namespace firstdiff::ops::integer_conv
