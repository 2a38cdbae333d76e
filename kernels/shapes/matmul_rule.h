// The shape rule that all matrix products share.
#pragma once

#include "kernels/reference/product.h"
#include "kernels/shapes/signature.h"

namespace firstdiff {

/// Operands 0 and 1 as matrices with the same batch axes, after `transpose_a` and `transpose_b`.
struct MatrixFactors {
  View a;
  View b;
  Shape result;
};

MatrixFactors read_matrix_factors(Signature& signature);

ProductSize product_size(const View& a, const View& b);

/// The batch axes alone, as shape and strides.
View batches_of(const View& matrices);

View with_axis_at(View view, int axis);

/// Repeats the view over `shape`, whose last `kept` axes are left as they are.
View broadcast_to(View view, const Shape& shape, int kept);

}  // namespace firstdiff
