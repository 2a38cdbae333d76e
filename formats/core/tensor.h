// Shapes, and tensors as views of versioned storages.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "formats/core/dtype.h"

namespace firstdiff {

using Shape = std::vector<int64_t>;
using TensorId = int64_t;   ///< A position in Graph::tensors.
using StorageId = int64_t;  ///< A position in Graph::storages.

constexpr TensorId kNoTensor = -1;  ///< An optional operand that is left out.
constexpr size_t kMaxRank = 8;
constexpr int64_t kAlignment = 256;  ///< Every allocation has it, as in cudaMalloc.

/// Tensors are hashed, compressed and moved in pieces of this many row-major bytes.
constexpr int64_t kChunkBytes = int64_t{1} << 20;
constexpr int64_t chunk_count(int64_t bytes) { return (bytes + kChunkBytes - 1) / kChunkBytes; }

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;

  bool operator==(const TensorType&) const = default;
};

/// A block of memory that tensors view.
struct Storage {
  int64_t bytes = 0;
  int64_t misalignment = 0;  ///< Its address modulo kAlignment.
  int64_t device = 0;        ///< Counts the devices that the graph uses, from 0.

  bool operator==(const Storage&) const = default;
};

/// A view of a storage as it is after `version` + 1 writes. Sources and layer outputs are writes;
/// any other tensor only looks at what those left.
struct Tensor {
  std::string name;
  TensorType type;
  Shape strides;       ///< In elements. A stride of zero repeats one element.
  int64_t offset = 0;  ///< In elements, from the start of the storage.
  StorageId storage = 0;
  int64_t version = 0;

  bool operator==(const Tensor&) const = default;
};

/// Throws if a dimension is negative or the count passes 2^56.
int64_t element_count(std::span<const int64_t> shape);
int64_t byte_count(const TensorType& type);
Shape contiguous_strides(std::span<const int64_t> shape);
bool is_contiguous(std::span<const int64_t> shape, std::span<const int64_t> strides);

/// Elements from the first that the view touches to just past the last. Throws on overflow.
int64_t extent(std::span<const int64_t> shape, std::span<const int64_t> strides);

/// The coordinate of the element at a row-major position.
Shape coordinate(int64_t position, std::span<const int64_t> shape);

/// "16x3x224x224", or "scalar".
std::string shape_text(std::span<const int64_t> shape);

/// "float32 16x512x224x224".
std::string type_text(const TensorType& type);

}  // namespace firstdiff
