#include "kernels/cuda/graph/operation_graph.h"

#include <algorithm>

#include "kernels/cuda/libraries/cudnn_api.h"
#include "kernels/cuda/libraries/layout.h"

namespace firstdiff::cuda::graph {
namespace {

constexpr int64_t kLargestAlignment = 32;  // As in PyTorch. It affects the choice of engine.
constexpr int64_t kVirtualAlignment = 16;

std::vector<int64_t> leading(const Dims& dims, int rank) {
  return {dims.begin(), dims.begin() + rank};
}

Node pointwise_node(Pointwise mode, DType compute) {
  return {Kind::kPointwise,
          {{kPointwiseMode, {static_cast<int>(mode)}}, {kPointwiseCompute, {data_type(compute)}}}};
}

}  // namespace

int64_t data_type(DType dtype) {
  if (dtype == DType::kBool) return kBoolean;
  return dtype == DType::kInt32 ? kInt32 : cudnn_type(dtype);
}

int64_t OperationGraph::add(Node node) {
  nodes_.push_back(std::move(node));
  return std::ssize(nodes_) - 1;
}

int64_t OperationGraph::add_operation(Node node) {
  return operations_.emplace_back(add(std::move(node)));
}

Tensor OperationGraph::tensor(const View& view) {
  const int64_t id = std::ssize(nodes_) + 1;
  const bool is_virtual = view.data == nullptr;
  const int64_t alignment = is_virtual
                                ? kVirtualAlignment
                                : std::min<int64_t>(alignment_of(view.data), kLargestAlignment);
  if (!is_virtual) addresses_[id] = view.data;
  Node node{Kind::kTensor,
            {{kTensorAlignment, {alignment}},
             {kTensorType, {data_type(view.dtype)}},
             {kTensorShape, leading(view.shape, view.rank)},
             {kTensorStrides, leading(view.strides, view.rank)},
             {kTensorId, {id}}}};
  if (is_virtual) node.fields[kTensorIsVirtual] = {1};
  return {add(std::move(node)), view};
}

Tensor OperationGraph::constant(double value) {
  float& cell = constants_.emplace_back(static_cast<float>(value));
  const Tensor made = tensor({&cell, DType::kFloat32, 4, {1, 1, 1, 1}, {1, 1, 1, 1}});
  nodes_.back().fields[kTensorIsByValue] = {1};
  nodes_.back().fields[kTensorAlignment] = {kVirtualAlignment};
  return made;
}

Tensor OperationGraph::apply(Node how, const std::vector<Tensor>& inputs, const Tensor& y) {
  constexpr std::array kInputs{kPointwiseX, kPointwiseB, kPointwiseCondition};
  Node operation{Kind::kPointwiseOperation,
                 {{kPointwiseOf, {add(std::move(how))}}, {kPointwiseY, {y.node}}}};
  for (size_t i = 0; i < inputs.size(); ++i) operation.fields[kInputs.at(i)] = {inputs[i].node};
  add_operation(std::move(operation));
  return y;
}

Tensor OperationGraph::pointwise(Pointwise mode, const std::vector<Tensor>& inputs,
                                 const Tensor& y) {
  const DType compute = y.view.dtype == DType::kBool ? DType::kBool : DType::kFloat32;
  return apply(pointwise_node(mode, compute), inputs, y);
}

Tensor OperationGraph::index(int axis, DType compute, const Tensor& x, const Tensor& y) {
  Node how = pointwise_node(Pointwise::kIndex, compute);
  how.fields[kPointwiseAxis] = {axis};
  return apply(std::move(how), {x}, y);
}

Tensor OperationGraph::product(const Tensor& a, const Tensor& b, const Extents& extents,
                               const Tensor& y) {
  const int64_t how = add({Kind::kProduct, {{kProductCompute, {dnn::kFloat}}}});
  Node operation{
      Kind::kProductOperation,
      {{kProductA, {a.node}}, {kProductB, {b.node}}, {kProductC, {y.node}}, {kProductOf, {how}}}};
  if (extents.rows) operation.fields[kProductRows] = {extents.rows->node};
  if (extents.columns) operation.fields[kProductColumns] = {extents.columns->node};
  if (extents.depth) operation.fields[kProductDepth] = {extents.depth->node};
  add_operation(std::move(operation));
  return y;
}

Tensor OperationGraph::reduce(Reduction mode, const Tensor& x, const Tensor& y) {
  const int64_t how =
      add({Kind::kReduction,
           {{kReductionMode, {static_cast<int>(mode)}}, {kReductionCompute, {dnn::kFloat}}}});
  add_operation({Kind::kReductionOperation,
                 {{kReductionX, {x.node}}, {kReductionY, {y.node}}, {kReductionOf, {how}}}});
  return y;
}

Tensor OperationGraph::reshape(const Tensor& x, const Tensor& y) {
  add_operation({Kind::kReshapeOperation, {{kReshapeX, {x.node}}, {kReshapeY, {y.node}}}});
  return y;
}

}  // namespace firstdiff::cuda::graph
