// The shape rule of conv_backward. It only names other ops, and so needs no GPU code in ops/.
#pragma once

#include "kernels/shapes/conv_rule.h"

namespace firstdiff {

/// Reads the convolution of input 1, x, and checks input 0, dy, against its result.
ConvGeometry read_with_gradient(Signature& signature, const Shape& w, bool transposed);

/// The plan has one part for each gradient that the layer asks for.
Plan plan_conv_backward(Signature& signature);

}  // namespace firstdiff
