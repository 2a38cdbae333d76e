// The elements that a digest bundle keeps of an output. Also compiled as GPU code.
#pragma once

#include <cstdint>

namespace firstdiff {

/// A sample holds this many elements. Tensors up to this size are stored whole.
constexpr int64_t kSampleSize = 1024;

/// The row-major position of sample element `i` of a tensor with more than kSampleSize elements:
/// one from each of kSampleSize equal stretches, at a varying place so that no column is favoured.
constexpr int64_t sample_position(int64_t i, int64_t elements) {
  const int64_t stretch = elements / kSampleSize;
  return i * stretch + i * (elements % kSampleSize) / kSampleSize + i * 2654435761 % stretch;
}

}  // namespace firstdiff
