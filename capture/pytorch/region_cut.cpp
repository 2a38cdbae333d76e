#include "capture/pytorch/region_cut.h"

#include "capture/pytorch/messages.h"
#include "formats/core/schema.h"

namespace firstdiff::pytorch {
namespace {

struct CutOutput {
  TensorType type;
  int64_t result = 0;
  int64_t input = -1;  ///< The operand that it overwrites, if any.
};

struct CutMessage {
  std::string arguments;  ///< Empty if nothing was cut.
  std::vector<Tensor> inputs;
  std::vector<CutOutput> outputs;
  int64_t nodes_before = 0;
  int64_t nodes = 0;
  int64_t runs = 0;
};

BOOST_DESCRIBE_STRUCT(CutOutput, (), (type, result, input))
BOOST_DESCRIBE_STRUCT(CutMessage, (), (arguments, inputs, outputs, nodes_before, nodes, runs))

TensorId receive_operand(Channel& channel, const std::string& layer, const Tensor& operand,
                         Model& model) {
  Graph& graph = model.graph;
  const TensorId id = graph.add_tensor(layer + ":" + operand.name, operand.type);
  graph.tensors.back().strides = operand.strides;
  graph.storages.back().bytes = byte_range(graph.tensors.back()).second;
  graph.sources.push_back({id});
  std::vector<std::byte> bytes(static_cast<size_t>(byte_count(operand.type)));
  receive_bytes(channel, bytes);
  model.values[id] = array_from_bytes(operand.type, std::move(bytes));
  return id;
}

}  // namespace

std::optional<RegionCut> receive_region_cut(Channel& channel, const Layer& whole) {
  const auto message = from_json_value<CutMessage>(receive_json(channel));
  if (message.arguments.empty()) return std::nullopt;
  RegionCut cut{.nodes_before = message.nodes_before, .nodes = message.nodes, .runs = message.runs};
  Graph& graph = cut.model.graph;
  Layer layer = whole;
  layer.inputs.clear();
  layer.outputs.clear();
  FrameworkCall framework{.arguments = message.arguments, .on_gpu = whole.framework.value().on_gpu};
  for (const Tensor& operand : message.inputs)
    layer.inputs.push_back(receive_operand(channel, layer.name, operand, cut.model));
  for (const auto& [type, result, input] : message.outputs) {
    const std::string name = text("{}:{}", layer.name, result);
    if (input < 0) {
      graph.add_tensor(name, type);
    } else {
      Tensor later = graph.tensor(layer.inputs.at(input));
      later.name = name;
      ++later.version;
      graph.tensors.push_back(std::move(later));
    }
    graph.outputs.push_back(std::ssize(graph.tensors) - 1);
    layer.outputs.push_back({graph.outputs.back()});
    framework.results.push_back(result);
  }
  layer.framework = std::move(framework);
  graph.layers.push_back(std::move(layer));
  return cut;
}

}  // namespace firstdiff::pytorch
