// How a dataset's elements are divided into chunks.
#pragma once

#include <algorithm>

#include "formats/bundle/chunk_codec.h"
#include "formats/core/tensor.h"

namespace firstdiff {

struct DatasetLayout {
  DType dtype = DType::kUInt8;
  int64_t elements = 0;
  int64_t chunk_elements = 1;

  /// Chunks of kChunkBytes, or one smaller chunk.
  static DatasetLayout for_values(DType dtype, int64_t elements) {
    return {dtype, elements, std::clamp<int64_t>(elements, 1, kChunkBytes / size_of(dtype))};
  }
  /// One chunk of any length, as format version 1 stores its manifest.
  static DatasetLayout for_text(int64_t bytes) { return {DType::kUInt8, bytes, bytes}; }

  [[nodiscard]] int64_t bytes() const { return elements * size_of(dtype); }
  [[nodiscard]] int64_t chunks() const { return (elements + chunk_elements - 1) / chunk_elements; }
  [[nodiscard]] ChunkFormat format() const {
    return {size_of(dtype), chunk_elements * size_of(dtype)};
  }
  /// The padding of the last chunk does not count.
  [[nodiscard]] int64_t bytes_in_chunk(int64_t chunk) const {
    return std::min(chunk_elements, elements - chunk * chunk_elements) * size_of(dtype);
  }
};

}  // namespace firstdiff
