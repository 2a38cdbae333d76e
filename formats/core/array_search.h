// Searches an array's elements, with one chunk in memory at a time.
#pragma once

#include <algorithm>
#include <optional>

#include "formats/core/array.h"
#include "formats/core/element.h"

namespace firstdiff {

/// The row-major position of the first element for which test(bits) holds.
template <class Test>
std::optional<int64_t> find_element(const Array& array, const Test& test) {
  const DType dtype = array.type().dtype;
  const int64_t bytes = byte_count(array.type());
  std::vector<std::byte> piece;
  for (int64_t offset = 0; offset < bytes; offset += kChunkBytes) {
    piece.resize(static_cast<size_t>(std::min(kChunkBytes, bytes - offset)));
    array.read(offset, piece);
    for (int64_t i = 0; i < std::ssize(piece) / size_of(dtype); ++i) {
      if (test(load_bits(piece.data(), dtype, i))) return offset / size_of(dtype) + i;
    }
  }
  return std::nullopt;
}

}  // namespace firstdiff
