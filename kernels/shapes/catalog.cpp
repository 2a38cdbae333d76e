#include "kernels/shapes/catalog.h"

#include <map>

#include "kernels/shapes/op.h"
#include "op_files.h"  // Made by CMake from the files in ops/.

namespace firstdiff {
namespace {

const std::map<std::string, OpDefinition>& definitions_by_name() {
  static const auto kByName = [] {
    std::map<std::string, OpDefinition> by_name;
    for (const auto definitions : kOpFiles) {
      for (const OpDefinition& definition : definitions()) by_name[definition.name] = definition;
    }
    return by_name;
  }();
  return kByName;
}

}  // namespace

std::vector<std::string> op_names() {
  std::vector<std::string> all;
  for (const auto& [name, definition] : definitions_by_name()) all.push_back(name);
  return all;
}

Call call_without_data(const Graph& graph, const Layer& layer) {
  const auto view = [&](TensorId id) {
    return id == kNoTensor ? View{}
                           : make_view(nullptr, graph.tensor(id).type, graph.tensor(id).strides);
  };
  Call call{.layer = &layer};
  for (const TensorId id : layer.inputs) call.inputs.push_back(view(id));
  for (const Output& output : layer.outputs) call.outputs.push_back(view(output.tensor));
  return call;
}

Call own_operands(Call call) {
  const std::optional<FrameworkCall>& framework = call.layer->framework;
  if (!framework || call.layer->op == kOpaque) return call;
  call.inputs.resize(static_cast<size_t>(framework->own_inputs));
  call.outputs.resize(static_cast<size_t>(framework->own_outputs));
  return call;
}

bool is_known_op(const std::string& op) { return definitions_by_name().contains(op); }

bool is_convolution(const std::string& op) {
  return is_known_op(op) && definitions_by_name().at(op).convolution;
}

bool is_attention(const std::string& op) { return op == "attention" || op == "attention_backward"; }

bool names_api_for(const Tuning& tuning, const std::string& op) {
  return tuning.cudnn_api != CudnnChoice::kAuto && (is_convolution(op) || is_attention(op));
}

Plan plan_of(const Call& call) {
  Signature signature(*call.layer, call.inputs);
  if (!is_known_op(signature.op())) {
    fail<Unsupported>("firstdiff cannot run {}",
                      call.layer->call.empty() ? signature.op() : call.layer->call);
  }
  Plan plan = definitions_by_name().at(signature.op()).plan(signature);
  signature.finish();
  for (const OutputType& output : plan.outputs) {
    const Shape& shape = output.type.shape;
    if (shape.size() > kMaxRank)
      signature.reject("its output would have more than {} dimensions", kMaxRank);
    if (element_count(shape) > static_cast<int64_t>(kPositionMask)) {
      signature.reject("its output, {}, would have more than 2^{} elements", shape_text(shape),
                       kPositionBits);
    }
  }
  for (size_t i = 0; i < plan.parts.size(); ++i) {
    Part& part = plan.parts[i];
    part.layer.name = call.layer->name;
    part.layer.permissions = call.layer->permissions;
    const TensorType type = plan_of(part.call({})).outputs.at(0).type;
    if (type != plan.outputs[i].type) {
      signature.reject("its output {} is {}, but {} gives {}", i, type_text(plan.outputs[i].type),
                       part.layer.op, type_text(type));
    }
  }
  return plan;
}

void check_layers(const Graph& graph) {
  for (const Layer& layer : graph.layers) {
    if (!is_known_op(layer.op)) continue;
    const Call call = own_operands(call_without_data(graph, layer));
    const std::vector<OutputType> expected = plan_of(call).outputs;
    if (expected.size() != call.outputs.size()) {
      fail("layer '{}' has {}, but {} gives {}", layer.name,
           count_text(std::ssize(layer.outputs), "output"), layer.op, expected.size());
    }
    for (size_t i = 0; i < expected.size(); ++i) {
      const Tensor& tensor = graph.tensor(layer.outputs[i].tensor);
      if (tensor.type != expected[i].type) {
        fail("output '{}' of layer '{}' is {}, but {} gives {}", tensor.name, layer.name,
             type_text(tensor.type), layer.op, type_text(expected[i].type));
      }
    }
  }
}

}  // namespace firstdiff
