#include "kernels/shapes/conv_backward.h"

#include <algorithm>
#include <utility>

#include "kernels/shapes/op.h"
#include "kernels/shapes/window_rule.h"

namespace firstdiff {
namespace {

/// Both gradients are expressed through the plain convolution from the larger tensor (`wide`) to
/// the smaller one: from x to dy, or for a transposed layer from dy to x.
struct Sides {
  View wide;
  Attributes attributes;
  Shape unreached;  ///< What the last window leaves over at the end of each padded axis.
};

Sides sides_of(const Signature& signature, const ConvGeometry& geometry) {
  const Window& window = geometry.window;
  const WindowDims& narrow = geometry.transposed ? window.input : window.output;
  Sides sides{signature.input(geometry.transposed ? 0 : 1)};
  Shape pads = real_axes(window, window.pad_begin);
  for (int axis = kWindowAxes - window.axes; axis < kWindowAxes; ++axis) {
    if (window.pad_begin[axis] < 0 || window.pad_end[axis] < 0) {
      signature.reject("its pads may not be negative");
    }
    int64_t& length = sides.wide.shape[axis + sides.wide.rank - kWindowAxes];
    int64_t pad_end = window.pad_end[axis];
    int64_t spare = length + window.pad_begin[axis] + pad_end - window.span(axis) -
                    (narrow[axis] - 1) * window.strides[axis];
    if (spare >= window.strides[axis]) {  // Output padding would add one more window.
      length -= std::clamp<int64_t>(spare - pad_end, 0, length);
      pad_end = std::max<int64_t>(pad_end - std::exchange(spare, 0), 0);
    }
    pads.push_back(pad_end);
    sides.unreached.push_back(spare);
  }
  sides.attributes = {{"strides", real_axes(window, window.strides)},
                      {"dilations", real_axes(window, window.dilations)},
                      {"pads", pads},
                      {"groups", geometry.groups}};
  return sides;
}

}  // namespace

ConvGeometry read_with_gradient(Signature& signature, const Shape& w, bool transposed) {
  const ConvGeometry geometry = read_convolution(signature, 1, w, transposed);
  expect_gradient(signature, convolved_shape(signature.shape(1), w, geometry));
  return geometry;
}

Plan plan_conv_backward(Signature& signature) {
  signature.expect_inputs(3, 3);
  const View& dy = signature.input(0);
  const View& x = signature.input(1);
  const View& w = signature.input(2);
  const DType dtype = signature.float_dtype();
  const bool transposed = signature.flag("transposed");
  const ConvGeometry geometry = read_with_gradient(signature, shape_of(w), transposed);
  // PyTorch passes zeros to a plain convolution, and ignores them.
  if (!transposed) signature.integers("output_padding", spatial_axes(signature, 1), 0, 0);
  const Sides sides = sides_of(signature, geometry);
  const Shape wanted = signature.integers("gradients", 3, 0, 1);

  Plan plan;
  const auto add = [&](const char* op, Attributes attributes, std::vector<int64_t> operands,
                       Shape shape) {
    Part part{{.op = op, .attributes = std::move(attributes)}, std::move(operands)};
    for (const int64_t i : part.operands) {
      const bool cut = transposed && i == 0 && part.operands.size() > 1;
      part.inputs.push_back(cut ? sides.wide : signature.input(static_cast<int>(i)));
    }
    plan.parts.push_back(std::move(part));
    plan.outputs.push_back({{dtype, std::move(shape)}});
  };
  const auto with = [&](const char* name, Shape value) {
    Attributes attributes = sides.attributes;
    attributes[name] = std::move(value);
    return attributes;
  };
  if (wanted[0] != 0) {
    add(transposed ? "conv" : "conv_transpose",
        transposed ? sides.attributes : with("output_padding", sides.unreached), {0, 2},
        shape_of(x));
  }
  if (wanted[1] != 0) {
    add("conv_weight_gradient", with("kernel", real_axes(geometry.window, geometry.window.kernel)),
        transposed ? Shape{1, 0} : Shape{0, 1}, shape_of(w));
  }
  if (wanted[2] != 0) {
    Shape axes{0};
    for (int axis = 2; axis < dy.rank; ++axis) axes.push_back(axis);
    add("reduce_sum", {{"axes", axes}, {"keepdims", int64_t{0}}}, {0}, {dy.shape[1]});
  }
  if (plan.parts.empty()) signature.reject("'gradients' asks for none of dx, dw and dbias");
  return plan;
}

}  // namespace firstdiff
