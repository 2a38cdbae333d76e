// Questions about how a view lies in memory, and other views of the same memory.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "kernels/core/views.h"

namespace firstdiff::cuda {

/// The libraries take sizes and strides as `int`.
constexpr int64_t kIntLimit = std::numeric_limits<int32_t>::max();

enum class Layout { kRowMajor, kChannelsLast };

/// The same shape and dtype, with no gaps.
View packed(View view, Layout layout);

/// Whether the view has that layout without gaps. Strides of axes of size 1 are ignored.
bool is_packed(const View& view, Layout layout);

/// Channels-last if the channels lie closer together than every spatial axis.
Layout nearest_layout(const View& view);

/// Gives axes of size 1 the strides that `layout` would, since cuDNN infers the format from them.
View with_plain_unit_strides(View view, Layout layout);

/// Whether each element provably has an address of its own.
bool is_unaliased(const View& view);

bool is_same_view(const View& a, const View& b);

/// The largest power of two, up to 256, that divides the address.
uint32_t alignment_of(const void* data);

View narrowed(View view, int axis, int64_t begin, int64_t size);

/// Makes the axes [first, end) one, if their strides allow. An empty range gives an axis of size 1.
std::optional<View> merged(const View& view, int first, int end);

}  // namespace firstdiff::cuda
