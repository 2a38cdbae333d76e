#include "tools/reduce/saved_results.h"

#include <algorithm>

#include "capture/cut/slice.h"
#include "capture/run/host_values.h"
#include "kernels/cpu/cpu_catalog.h"
#include "kernels/shapes/catalog.h"
#include "tools/reduce/operands.h"

namespace firstdiff {
namespace {

struct ForwardOp {
  std::string op;
  std::vector<size_t> inputs;  ///< Positions in the backward op's inputs.
  std::vector<size_t> saved;   ///< Positions of the forward op's last outputs there.
  std::string flag;            ///< The attribute that turns those outputs on.
};

const ForwardOp* forward_op(const Layer& layer) {
  static const std::map<std::string, ForwardOp> kForward{
      {"attention_backward", {"attention", {1, 2, 3, 6}, {4, 5}, "logsumexp"}},
      {"layer_norm_backward", {"layer_norm", {1}, {2, 3}, "statistics"}},
      {"rms_norm_backward", {"rms_norm", {1}, {2}, "statistics"}},
      {"group_norm_backward", {"group_norm", {1}, {2, 3}, "statistics"}},
      {"instance_norm_backward", {"instance_norm", {1}, {2, 3}, "statistics"}},
      {"batch_norm_backward", {"batch_norm_training", {1}, {2, 3}, "statistics"}},
      {"max_pool_backward", {"max_pool", {1}, {2}, "indices"}},
      {"adaptive_max_pool_backward", {"adaptive_max_pool", {1}, {2}, "indices"}}};
  const auto found = kForward.find(layer.op);
  const bool training = integer_attribute(layer, "training", 1) != 0;
  return found == kForward.end() || !training ? nullptr : &found->second;
}

Source& source_beneath(Graph& graph, TensorId view) {
  return *std::ranges::find_if(graph.sources, [&](const Source& source) {
    return graph.tensor(source.tensor).storage == graph.tensor(view).storage;
  });
}

}  // namespace

std::vector<TensorId> saved_results(const Layer& layer) {
  std::vector<TensorId> ids;
  if (const ForwardOp* forward = forward_op(layer)) {
    for (const size_t position : forward->saved) ids.push_back(layer.inputs.at(position));
  }
  return ids;
}

void recompute_saved_results(Model& model) {
  const Layer& backward = model.graph.layers.at(0);
  const ForwardOp* forward = forward_op(backward);
  if (forward == nullptr) return;
  Graph graph = model.graph;
  Layer layer{.name = backward.name, .op = forward->op, .attributes = backward.attributes};
  for (const char* name : {"gradients", "parameter_dtype", "training"})
    layer.attributes.erase(name);
  layer.attributes[forward->flag] = int64_t{1};
  const std::vector<TensorId> given = own_inputs(backward);
  std::vector<ArrayPtr> inputs;
  bool synthetic = true;
  for (const size_t position : forward->inputs) {
    const TensorId id = position < given.size() ? given[position] : kNoTensor;
    layer.inputs.push_back(id);
    inputs.push_back(id == kNoTensor ? nullptr : first_layer_input(model, id));
    synthetic &= id == kNoTensor || !is_private(source_beneath(graph, id));
  }
  for (const OutputType& output : op_catalog().infer(graph, layer))
    layer.outputs.push_back({graph.add_tensor("", output.type), output.role});
  const std::vector<ArrayPtr> results = op_catalog().evaluate(graph, layer, inputs);
  auto result = results.end() - std::ssize(forward->saved);
  for (const TensorId id : saved_results(backward)) {
    Source& source = source_beneath(model.graph, id);
    const TensorType& type = model.graph.tensor(source.tensor).type;
    model.values[source.tensor] =
        array_from_bytes(type, read_bytes(*converted(*result++, type.dtype)));
    source = {.tensor = source.tensor, .synthetic = synthetic};
  }
}

}  // namespace firstdiff
