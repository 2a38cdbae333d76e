// Going through two arrays of one length together, without holding either whole.
#pragma once

#include <array>
#include <vector>

#include "base/parallel.h"
#include "formats/core/array.h"
#include "kernels/core/math.h"
#include "kernels/core/views.h"

namespace firstdiff::align {

/// Calls `compare` on all cores with views of each piece of both, and returns what it gave, in
/// order. A piece is whole chunks of either dtype. Each result comes with the position of its
/// piece's start.
template <class Compare>
auto compare_in_pieces(const Array& a, const Array& b, const Compare& compare) {
  const int64_t count = element_count(a.type().shape);
  const int64_t piece = kChunkBytes / std::min(size_of(a.type().dtype), size_of(b.type().dtype));
  std::vector<std::pair<decltype(compare(View{}, View{})), int64_t>> results(
      static_cast<size_t>(math::divide_up(count, piece)));
  std::vector<std::array<std::vector<std::byte>, 2>> buffers(static_cast<size_t>(thread_count()));
  parallel_for(std::ssize(results), [&](int64_t index, int slot) {
    const int64_t start = index * piece;
    const int64_t size = std::min(piece, count - start);
    const auto fetch = [&](const Array& array, std::vector<std::byte>& buffer) {
      const DType dtype = array.type().dtype;
      buffer.resize(static_cast<size_t>(size * size_of(dtype)));
      array.read(start * size_of(dtype), buffer);
      return contiguous_view(buffer.data(), {dtype, {size}});
    };
    const View first = fetch(a, buffers[slot][0]);
    results[index] = {compare(first, fetch(b, buffers[slot][1])), start};
  });
  return results;
}

}  // namespace firstdiff::align
