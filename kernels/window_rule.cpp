#include "kernels/window_rule.h"

#include <algorithm>

namespace firstdiff {

size_t spatial_axes(const Signature& signature) {
  const int axes = signature.rank(0) - 2;
  if (axes < 1 || axes > kWindowAxes) {
    signature.reject("the input needs a batch axis, a channel axis and 1 to 3 spatial axes");
  }
  return static_cast<size_t>(axes);
}

WindowDims window_dims(const Shape& values, int64_t fill) {
  WindowDims dims{fill, fill, fill};
  std::copy(values.begin(), values.end(), dims.end() - std::ssize(values));
  return dims;
}

Window read_window(Signature& signature, const Shape& kernel, bool negative_pads) {
  constexpr int64_t kLargest = int64_t{1} << 31;
  const size_t axes = spatial_axes(signature);
  const Shape input = signature.shape(0);
  for (const int64_t size : kernel) {
    if (size < 1 || size > kLargest) signature.reject("the kernel is {}", shape_text(kernel));
  }
  if (element_count(kernel) > kLargest * kLargest) signature.reject("the kernel is too large");
  const bool symmetric = signature.has("pads") && signature.integers("pads").size() == axes;
  const Shape pads =
      signature.integers("pads", symmetric ? axes : 2 * axes, negative_pads ? -kLargest : 0, 0);
  const auto count = static_cast<int32_t>(axes);
  return {.axes = count,
          .input = window_dims({input.begin() + 2, input.end()}, 1),
          .kernel = window_dims(kernel, 1),
          .strides = window_dims(signature.integers("strides", axes, 1, 1), 1),
          .dilations = window_dims(signature.integers("dilations", axes, 1, 1), 1),
          .pad_begin = window_dims({pads.begin(), pads.begin() + count}, 0),
          .pad_end = window_dims({pads.end() - count, pads.end()}, 0)};
}

void slide(const Signature& signature, Window& window, bool ceil_mode) {
  for (int axis = 0; axis < kWindowAxes; ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t padded = window.input[axis] + window.pad_begin[axis] + window.pad_end[axis];
    const int64_t span = (window.kernel[axis] - 1) * window.dilations[axis] + 1;
    const int64_t room = padded - span + (ceil_mode ? stride - 1 : 0);
    if (room < 0) {
      signature.reject("the window spans {} elements but the padded input only {}", span, padded);
    }
    window.output[axis] = room / stride + 1;
    // A window may not start in the padding at the end.
    if (ceil_mode && room / stride * stride >= window.input[axis] + window.pad_begin[axis]) {
      --window.output[axis];
    }
  }
}

Shape windowed_shape(int64_t batch, int64_t channels, const Window& window) {
  Shape shape{batch, channels};
  for (int axis = kWindowAxes - window.axes; axis < kWindowAxes; ++axis) {
    shape.push_back(window.output[axis]);
  }
  return shape;
}

}  // namespace firstdiff
