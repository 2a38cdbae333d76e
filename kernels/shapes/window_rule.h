// The attributes that convolution and pooling share.
#pragma once

#include "kernels/reference/pooling.h"
#include "kernels/shapes/signature.h"

namespace firstdiff {

/// How many spatial axes operand `image` has.
size_t spatial_axes(const Signature& signature, int image);

/// Reads strides, dilations and pads for operand `image`. The window's `output` is left to the op.
Window read_window(Signature& signature, int image, const Shape& kernel,
                   bool negative_pads = false);

/// Reads the attributes of any pooling of operand `image`, or of its gradient.
PoolGeometry read_pooling(Signature& signature, int image);

/// Sets the output size of a window that slides over its input.
void set_output_size(const Signature& signature, Window& window, bool ceil_mode);

/// Puts one value for each of the layer's axes last, and `fill` before them.
WindowDims window_dims(const Shape& values, int64_t fill);

/// The reverse: the values for the window's real axes.
Shape real_axes(const Window& window, const WindowDims& dims);

Shape windowed_shape(int64_t batch, int64_t channels, const Window& window);

}  // namespace firstdiff
