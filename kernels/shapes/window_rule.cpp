#include "kernels/shapes/window_rule.h"

#include <algorithm>

namespace firstdiff {

size_t spatial_axes(const Signature& signature, int image) {
  const int axes = signature.rank(image) - 2;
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

Shape real_axes(const Window& window, const WindowDims& dims) {
  return {dims.end() - window.axes, dims.end()};
}

Window read_window(Signature& signature, int image, const Shape& kernel, bool negative_pads) {
  constexpr int64_t kLargest = int64_t{1} << 31;
  const size_t axes = spatial_axes(signature, image);
  const Shape input = signature.shape(image);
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

void set_output_size(const Signature& signature, Window& window, bool ceil_mode) {
  for (int axis = 0; axis < kWindowAxes; ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t padded = window.input[axis] + window.pad_begin[axis] + window.pad_end[axis];
    const int64_t span = window.span(axis);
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

PoolGeometry read_pooling(Signature& signature, int image) {
  const std::string& op = signature.op();
  const size_t axes = spatial_axes(signature, image);
  const Shape x = signature.shape(image);
  const WindowDims plane = window_dims({x.begin() + 2, x.end()}, 1);
  PoolGeometry pool{.window = {.axes = static_cast<int32_t>(axes), .input = plane},
                    .average = op.find("avg_pool") != std::string::npos,
                    .adaptive = op.starts_with("adaptive")};
  if (op.find("global") != std::string::npos) {
    pool.window.kernel = plane;
    return pool;
  }
  pool.plane_indices = !pool.average && signature.flag("plane_indices");
  if (pool.adaptive) {
    pool.window.output = window_dims(signature.integers("sizes", axes, 0), 1);
    for (int axis = 0; axis < kWindowAxes; ++axis) {
      if (plane[axis] == 0 || plane[axis] > int64_t{1} << 31) {
        signature.reject("each spatial axis needs 1 to 2^31 elements");
      }
    }
    return pool;
  }
  pool.window = read_window(signature, image, signature.integers("kernel", axes, 1));
  set_output_size(signature, pool.window, signature.flag("ceil_mode"));
  if (pool.average) {
    pool.count_include_pad = signature.flag("count_include_pad");
    pool.divisor = signature.integer("divisor_override", 0);
  }
  return pool;
}

Shape windowed_shape(int64_t batch, int64_t channels, const Window& window) {
  Shape shape{batch, channels};
  for (int axis = kWindowAxes - window.axes; axis < kWindowAxes; ++axis) {
    shape.push_back(window.output[axis]);
  }
  return shape;
}

}  // namespace firstdiff
