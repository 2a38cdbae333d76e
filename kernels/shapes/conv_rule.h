// The shape rule that convolutions and their gradients share.
#pragma once

#include "kernels/shapes/geometry.h"
#include "kernels/shapes/signature.h"

namespace firstdiff {

struct Plan;

/// Reads the attributes of a convolution of operand `image` with a weight of shape `w`.
ConvGeometry read_convolution(Signature& signature, int image, const Shape& w, bool transposed);

Shape convolved_shape(const Shape& x, const Shape& w, const ConvGeometry& geometry);

/// Sets the plan's taps, and whether Winograd or FFT could compute it.
void set_possible_transforms(Plan& plan, const Window& window);

}  // namespace firstdiff
