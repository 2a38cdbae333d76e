// Row-major values that can be read in pieces, wherever they live.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "formats/core/tensor.h"

namespace firstdiff {

class Array {
 public:
  explicit Array(TensorType type) : type_(std::move(type)) {}
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  virtual ~Array() = default;

  [[nodiscard]] const TensorType& type() const { return type_; }

  /// Fills `out` with the little-endian bytes from `offset` on. Several threads may call it at
  /// once. Callers mostly ask for whole chunks (kChunkBytes), in rising order.
  virtual void read(int64_t offset, std::span<std::byte> out) const = 0;

  /// Says that no read is coming soon, so that anything unpacked or opened can be dropped.
  virtual void release() const {}

 private:
  TensorType type_;
};

using ArrayPtr = std::shared_ptr<const Array>;

/// `bytes` must be exactly the size of `type`.
ArrayPtr array_from_bytes(TensorType type, std::vector<std::byte> bytes);

/// Rounds each value to the dtype.
ArrayPtr array_from_values(TensorType type, std::span<const double> values);
ArrayPtr array_from_integers(TensorType type, std::span<const int64_t> values);

/// The same values in another dtype, converted as they are read. Returns `array` if it has it.
ArrayPtr converted(ArrayPtr array, DType dtype);

/// Whether every value survives conversion to `dtype` unchanged.
bool fits_exactly(const Array& array, DType dtype);

std::vector<std::byte> read_bytes(const Array& array);
std::vector<double> read_values(const Array& array);
std::vector<int64_t> read_integers(const Array& array);

/// The element at a row-major position.
double read_value(const Array& array, int64_t position);

}  // namespace firstdiff
