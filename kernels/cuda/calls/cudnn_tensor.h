// Views as cuDNN's legacy API wants them: 4 or 5 axes, no aliasing, and fewer than 2^31 elements.
#pragma once

#include <functional>

#include "kernels/cuda/calls/library_attempt.h"
#include "kernels/reference/window.h"

namespace firstdiff::cuda {

using Ints = std::array<int, kViewRank>;

/// Throws Inexpressible if a value does not fit.
Ints to_ints(std::span<const int64_t> values);

/// The entries of a window that belong to a tensor of this rank.
Ints window_ints(const WindowDims& dims, int rank);

/// Adds spatial axes of size 1, in front of the real ones, until there are two.
View with_two_spatial_axes(View view);

/// The layout for temporaries that are used together with `x`.
Layout working_layout(const LibraryAttempt& attempt, const View& x);

/// `x` itself if cuDNN can take its strides, or else a copy.
View cudnn_input(LibraryAttempt& attempt, const View& x, Layout layout);

/// `y` itself if cuDNN can take its strides and no operand shares its memory, or else a temporary.
View cudnn_output(LibraryAttempt& attempt, const View& y, Layout layout);

/// Whether cuDNN can take one batch item with these strides.
bool cudnn_takes(const View& view);

/// A copy of `x` with `value` around it.
View padded_copy(LibraryAttempt& attempt, const View& x, const WindowDims& before,
                 const WindowDims& after, double value, Layout layout);

/// Throws Unsupported if this cuDNN is too old for the dtype.
void require_dtype(const CudnnApi& cudnn, DType dtype);

/// The view with strides from which cuDNN infers the right layout. A view with one channel or one
/// position fits both layouts, and `layout` then decides.
View as_cudnn_sees(const View& view, Layout layout);

Handle describe_tensor(const CudnnApi& cudnn, const View& view, Layout layout);

/// Calls `body` on stretches of the batch that are short enough for cuDNN: usually the whole.
void for_batch_parts(LibraryAttempt& attempt, const View& x, const View& y, int64_t max_items,
                     const std::function<void(const View& x, const View& y)>& body);

}  // namespace firstdiff::cuda
