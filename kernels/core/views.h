// Making and examining views on the host.
#pragma once

#include "formats/core/tensor.h"
#include "kernels/core/operand.h"

namespace firstdiff {

View make_view(void* data, const TensorType& type, const Shape& strides);
View contiguous_view(void* data, const TensorType& type);

Shape shape_of(const View& view);
TensorType type_of(const View& view);
bool is_contiguous(const View& view);

/// Bytes from the view's first element to just past its last.
int64_t reach_of(const View& view);

/// Whether the stretches of memory that two views reach over share a byte.
bool overlap(const View& a, const View& b);

View with_unit_axis(View view, int axis, int64_t stride = 1);
/// Swaps the last two axes.
View transposed_matrices(View view);

Operand operand_of(const View& view);
Dims dims_of(const Shape& values);

}  // namespace firstdiff
