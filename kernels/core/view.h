// A tensor in some device's memory, as kernels see it. Also compiled as GPU code.
#pragma once

#include <array>
#include <cstdint>

#include "formats/core/element.h"

namespace firstdiff {

constexpr int kViewRank = 8;
using Dims = std::array<int64_t, kViewRank>;

/// Supplies elements that are not in host memory, so that the CPU can recompute one element of a
/// layer whose operands are on a GPU or survive only as an excerpt.
class ElementSource {
 public:
  ElementSource() = default;
  ElementSource(const ElementSource&) = delete;
  ElementSource& operator=(const ElementSource&) = delete;
  virtual ~ElementSource() = default;
  virtual uint64_t bits(int64_t offset) = 0;
};

struct View {
  void* data = nullptr;  ///< The first element, in the device's address space.
  DType dtype = DType::kFloat32;
  int32_t rank = -1;  ///< -1 for an optional operand that is left out.
  Dims shape{};
  Dims strides{};                   ///< In elements.
  ElementSource* source = nullptr;  ///< Replaces `data` on the host.

  [[nodiscard]] constexpr bool present() const { return rank >= 0; }

  [[nodiscard]] constexpr int64_t count() const {
    int64_t product = present() ? 1 : 0;
    for (int axis = 0; axis < rank; ++axis) product *= shape[axis];
    return product;
  }

  /// The offset of the element at a row-major position.
  [[nodiscard]] constexpr int64_t offset_of(int64_t position) const {
    int64_t offset = 0;
    for (int axis = rank - 1; axis > 0; --axis) {
      offset += position % shape[axis] * strides[axis];
      position /= shape[axis];
    }
    return rank > 0 ? offset + position * strides[0] : 0;
  }

  [[nodiscard]] uint64_t bits(int64_t offset) const {
#ifndef __CUDA_ARCH__
    if (source != nullptr) return source->bits(offset);
#endif
    return load_bits(data, dtype, offset);
  }
#ifdef __CUDA_ARCH__
  [[nodiscard]] double real(int64_t offset) const { return decode(dtype, bits(offset)); }
#else
  /// The common dtypes are read inline: a call for each term would take most of a CPU's time.
  [[nodiscard, gnu::always_inline]] double real(int64_t offset) const {
    if (source == nullptr) {
      if (dtype == DType::kFloat32) return real_in_place<DType::kFloat32>(offset);
      if (dtype == DType::kBFloat16) return real_in_place<DType::kBFloat16>(offset);
    }
    return any_real(offset);
  }
  [[nodiscard, gnu::noinline, gnu::flatten]] double any_real(int64_t offset) const {
    return decode(dtype, bits(offset));
  }
#endif
  /// real(), for a view that is known to have this dtype and no source.
  template <DType kType>
  [[nodiscard, gnu::flatten]] double real_in_place(int64_t offset) const {
    return decode(kType, load_bits(data, kType, offset));
  }
  [[nodiscard]] int64_t integer(int64_t offset) const {
    return decode_integer(dtype, bits(offset));
  }
};

}  // namespace firstdiff
