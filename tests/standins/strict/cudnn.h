// The descriptors of the strict cuDNN.
#pragma once

#include <array>

#include "tests/standins/strict/strict.h"

namespace standin::dnn {

inline int bad_param() { return kRelease.major >= 9 ? 2000 : 3; }
inline int not_supported() { return kRelease.major >= 9 ? 3000 : 9; }

enum DataType { kFloat = 0, kDouble = 1, kHalf = 2, kInt32 = 4, kBFloat16 = 9, kBoolean = 11 };

using Index = std::array<int, 5>;

struct Context : Tagged<'d'> {};

/// Always of five axes: a tensor of four gets a last one of size 1.
struct Array {
  int type = kFloat;
  int rank = 0;
  Index shape{1, 1, 1, 1, 1};
  Index strides{};

  [[nodiscard]] DType dtype() const {
    if (type == kBFloat16) return DType::kBFloat16;
    if (type == kInt32) return DType::kInt32;
    if (type == kBoolean) return DType::kBool;
    if (type == kHalf) return DType::kFloat16;
    return type == kDouble ? DType::kFloat64 : DType::kFloat32;
  }

  /// An axis of size 1 is broadcast.
  [[nodiscard]] int64_t offset(const Index& index) const {
    int64_t sum = 0;
    for (int axis = 0; axis < rank; ++axis)
      sum += shape[axis] > 1 ? index[axis] * strides[axis] : 0;
    return sum;
  }

  [[nodiscard]] double read(const void* data, const Index& index) const {
    return load(data, dtype(), offset(index));
  }

  /// Stores alpha * value + beta * what was there.
  void blend(void* data, const Index& index, const void* alpha, double value,
             const void* beta) const {
    const double kept = factor(beta, dtype()) != 0 ? factor(beta, dtype()) * read(data, index) : 0;
    store_result(data, dtype(), offset(index), factor(alpha, dtype()) * value + kept);
  }
};

struct Tensor : Tagged<'t'>, Array {};
struct Filter : Tagged<'f'>, Array {};

/// By the tensor's axes, of which the first two are unused.
struct Window {
  int axes = 0;
  Index pads{};
  Index steps{1, 1, 1, 1, 1};
  Index dilations{1, 1, 1, 1, 1};

  /// Whether a kernel of that shape makes y's spatial sizes of x's.
  [[nodiscard]] bool fits(const Array& x, const Index& kernel, const Array& y) const {
    for (int axis = 2; axis < 5; ++axis) {
      const int room = x.shape[axis] + 2 * pads[axis] - (kernel[axis] - 1) * dilations[axis] - 1;
      if (room < 0 || y.shape[axis] != room / steps[axis] + 1) return false;
    }
    return x.rank == axes + 2 && y.rank == x.rank && x.shape[0] == y.shape[0] && x.type == y.type;
  }

  /// Moves the spatial part of `index` from y to the tap's place in x. False in the padding.
  bool locate(Index& index, const Index& tap, const Array& x) const {
    for (int axis = 2; axis < 5; ++axis) {
      index[axis] = index[axis] * steps[axis] + tap[axis] * dilations[axis] - pads[axis];
      if (index[axis] < 0 || index[axis] >= x.shape[axis]) return false;
    }
    return true;
  }
};

enum Math { kDefaultMath, kTensorOpMath, kConversionMath, kFmaMath };

struct Convolution : Tagged<'c'>, Window {
  int compute = kFloat;
  int groups = 1;
  int math = kDefaultMath;
};

/// Fills operand `target` (0 to 2: x, w or y, by their roles going forward) from the two others.
int convolve(const char* name, const Tensor& x, const Filter& w, const Convolution& convolution,
             const Tensor& y, int target, const std::array<void*, 3>& data, const void* alpha,
             const void* beta);

/// Steps through a shape in row-major order. False after the last index.
inline bool advance(Index& index, const Index& shape) {
  for (int axis = 4; axis >= 0; --axis) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

template <class Visit>
void for_each(const Index& shape, const Visit& visit) {
  Index index{};
  do visit(index);
  while (advance(index, shape));
}

/// As cuDNN 8 does, it loads a part when that is first needed, and aborts if it cannot.
void load_part(const char* file);

}  // namespace standin::dnn
