// The shape rule that convolutions and their gradients share.
#pragma once

#include "kernels/shapes/geometry.h"
#include "kernels/shapes/signature.h"

namespace firstdiff {

struct Plan;

/// Reads the attributes of a convolution of operand `image` with a weight of shape `w`.
ConvGeometry read_convolution(Signature& signature, int image, const Shape& w, bool transposed);

/// The shape of that convolution's result.
Shape convolved_shape(const Shape& x, const Shape& w, const ConvGeometry& geometry);

/// Tells the plan its kernel, and whether Winograd or FFT could compute it.
void note_transforms(Plan& plan, const Window& window);

}  // namespace firstdiff
