#include "kernels/shapes/conv_rule.h"

#include "kernels/shapes/op.h"
#include "kernels/shapes/window_rule.h"

namespace firstdiff {
namespace {

void set_transposed_output(Signature& signature, Window& window) {
  const WindowDims extra =
      window_dims(signature.integers("output_padding", static_cast<size_t>(window.axes), 0, 0), 0);
  for (int axis = 0; axis < kWindowAxes; ++axis) {
    window.output[axis] = element_count(Shape{window.input[axis], window.strides[axis]}) -
                          window.strides[axis] + window.span(axis) + extra[axis] -
                          window.pad_begin[axis] - window.pad_end[axis];
    if (window.output[axis] < 1) signature.reject("the padding leaves no output");
  }
}

}  // namespace

ConvGeometry read_convolution(Signature& signature, int image, const Shape& w, bool transposed) {
  const Shape x = signature.shape(image);
  if (w.size() != spatial_axes(signature, image) + 2) {
    signature.reject("the weight needs as many dimensions as the input");
  }
  const int64_t groups = signature.integers("groups", 1, 1, 1).front();
  if (x[1] % groups != 0 || w[0] % groups != 0) {
    signature.reject("{} groups do not divide the channels", groups);
  }
  if (transposed ? w[0] != x[1] : w[1] != x[1] / groups) {
    signature.reject("the input has {} channels, but the weight is for {}", x[1],
                     transposed ? w[0] : element_count(Shape{w[1], groups}));
  }
  Window window = read_window(signature, image, {w.begin() + 2, w.end()}, transposed);
  if (transposed) {
    set_transposed_output(signature, window);
  } else {
    set_output_size(signature, window, false);
  }
  return {window, groups, transposed};
}

Shape convolved_shape(const Shape& x, const Shape& w, const ConvGeometry& geometry) {
  const int64_t filters = geometry.transposed ? element_count(Shape{w[1], geometry.groups}) : w[0];
  return windowed_shape(x[0], filters, geometry.window);
}

void set_possible_transforms(Plan& plan, const Window& window) {
  constexpr WindowDims kOnes{1, 1, 1};
  plan.taps = real_axes(window, window.kernel);
  plan.doubt = "only Winograd or FFT would spread a NaN to it, and the algorithm is unknown";
  plan.fft_possible = window.dilations == kOnes;
  plan.winograd_possible = plan.fft_possible && window.strides == kOnes && window.kernel != kOnes &&
                           window.kernel[0] <= 5 && window.kernel[1] <= 5 && window.kernel[2] <= 5;
}

}  // namespace firstdiff
