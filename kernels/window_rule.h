// The attributes that convolution and pooling share.
#pragma once

#include "kernels/ops/window.h"
#include "kernels/signature.h"

namespace firstdiff {

/// How many spatial axes input 0 has.
size_t spatial_axes(const Signature& signature);

/// Reads strides, dilations and pads for input 0. The window's `output` is left to the op.
Window read_window(Signature& signature, const Shape& kernel, bool negative_pads = false);

/// Sets the output size of a window that slides over its input.
void slide(const Signature& signature, Window& window, bool ceil_mode);

/// Puts one value per real axis last, after `fill`.
WindowDims window_dims(const Shape& values, int64_t fill);

/// [batch, channels, the window's output...].
Shape windowed_shape(int64_t batch, int64_t channels, const Window& window);

}  // namespace firstdiff
