// ONNX's integers of 2 and 4 bits, for which firstdiff has no dtype.
#pragma once

#include <optional>

#include "formats/core/array.h"

namespace firstdiff {

struct PackedIntegers {
  int64_t bits = 4;
  DType dtype = DType::kInt8;  ///< The dtype that holds one of them.

  /// The bytes that hold so many, the first in the lowest bits.
  [[nodiscard]] TensorType storage(const Shape& shape) const;
  /// One value to a byte. They are unpacked as they are read.
  [[nodiscard]] ArrayPtr unpacked(ArrayPtr bytes, const Shape& shape) const;
};

/// Nothing unless this TensorProto.DataType is such an integer.
std::optional<PackedIntegers> packed_integers(int64_t code);

}  // namespace firstdiff
