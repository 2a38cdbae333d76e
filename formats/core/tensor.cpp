#include "formats/core/tensor.h"

#include <algorithm>

#include "base/enum_names.h"
#include "base/error.h"

namespace firstdiff {
namespace {

// Leaves room to multiply by an element size and add an offset without overflow.
constexpr int64_t kMaxElements = int64_t{1} << 56;

}  // namespace

int64_t element_count(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0) fail("shape {} has a negative dimension", shape_text(shape));
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) || count > kMaxElements) {
      fail("shape {} has more elements than any machine can hold", shape_text(shape));
    }
  }
  return std::ranges::find(shape, 0) == shape.end() ? count : 0;
}

int64_t byte_count(const TensorType& type) {
  return element_count(type.shape) * size_of(type.dtype);
}

Shape contiguous_strides(std::span<const int64_t> shape) {
  element_count(shape);
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

bool is_contiguous(std::span<const int64_t> shape, std::span<const int64_t> strides) {
  if (element_count(shape) == 0) return true;
  int64_t expected = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

int64_t extent(std::span<const int64_t> shape, std::span<const int64_t> strides) {
  if (element_count(shape) == 0) return 0;
  int64_t end = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t reach = 0;
    if (strides[axis] < 0 || __builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) ||
        reach > kMaxElements || (end += reach) > kMaxElements) {
      fail("strides {} of shape {} are negative or too large", index_text(strides),
           shape_text(shape));
    }
  }
  return end;
}

Shape coordinate(int64_t position, std::span<const int64_t> shape) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    const int64_t size = std::max<int64_t>(shape[axis], 1);
    index[axis] = position % size;
    position /= size;
  }
  return index;
}

std::string shape_text(std::span<const int64_t> shape) {
  std::string sizes;
  for (const int64_t size : shape) sizes += text("x{}", size);
  return shape.empty() ? "scalar" : sizes.substr(1);
}

std::string type_text(const TensorType& type) {
  return text("{} {}", name_of(type.dtype), shape_text(type.shape));
}

}  // namespace firstdiff
