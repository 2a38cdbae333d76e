// A graph of cuDNN's operations, as plain data. Building one calls no library.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "kernels/core/view.h"
#include "kernels/cuda/graph/vocabulary.h"

namespace firstdiff::cuda::graph {

/// A descriptor. A value of the type kDescriptor is the number of an earlier node, and one of
/// kFloat or kDouble has the bits of a double.
struct Node {
  Kind kind;
  std::map<Field, std::vector<int64_t>> fields;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the implied comparison with 0.
  auto operator<=>(const Node&) const = default;
};

struct Tensor {
  int64_t node = 0;
  View view;  ///< Without data, if it is virtual.
};

/// Tensors that hold, for each batch item, how much of a product's axis counts.
struct Extents {
  std::optional<Tensor> rows;
  std::optional<Tensor> columns;
  std::optional<Tensor> depth;
};

/// Each operation takes its output last, and returns it.
class OperationGraph {
 public:
  /// A view without data gives a virtual tensor, which stays inside the kernel.
  Tensor tensor(const View& view);
  /// The constant has four axes, and is a float32.
  Tensor constant(double value);

  Tensor pointwise(Pointwise mode, const std::vector<Tensor>& inputs, const Tensor& y);
  /// Each element's own coordinate on that axis.
  Tensor index(int axis, DType compute, const Tensor& x, const Tensor& y);
  Tensor product(const Tensor& a, const Tensor& b, const Extents& extents, const Tensor& y);
  Tensor reduce(Reduction mode, const Tensor& x, const Tensor& y);
  /// The same memory under y's shape and strides.
  Tensor reshape(const Tensor& x, const Tensor& y);

  /// These return the node's number.
  int64_t add(Node node);
  int64_t add_operation(Node node);

  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  [[nodiscard]] const std::vector<int64_t>& operations() const { return operations_; }
  /// The addresses by tensor id. Those of constants point into this object.
  [[nodiscard]] const std::map<int64_t, void*>& addresses() const { return addresses_; }

 private:
  Tensor apply(Node how, const std::vector<Tensor>& inputs, const Tensor& y);

  std::vector<Node> nodes_;
  std::vector<int64_t> operations_;
  std::map<int64_t, void*> addresses_;
  std::deque<float> constants_;
};

/// cuDNN's number for a float dtype, int32 or bool.
int64_t data_type(DType dtype);

}  // namespace firstdiff::cuda::graph
