#include "tools/reduce/call_arguments.h"

#include "formats/core/json_fields.h"
#include "kernels/shapes/catalog.h"
#include "tools/reduce/operands.h"

namespace firstdiff {

void fit_call_arguments(const Graph& graph, Layer& layer) {
  if (!layer.framework || layer.framework->arguments.empty() || !is_known_op(layer.op)) return;
  nlohmann::json call = parse_json_text(layer.framework->arguments, "a PyTorch call");
  const auto shape = [&](size_t input) { return graph.tensor(layer.inputs.at(input)).type.shape; };
  const bool norm = layer.op.find("_norm") != std::string::npos;
  const Shape x = norm ? shape(layer.op.ends_with("_backward") ? 1 : 0) : Shape{};
  for (nlohmann::json& argument : call.at("arguments")) {
    const nlohmann::json& name = argument.at(0);
    nlohmann::json& value = argument.at(1);
    if (value.is_null()) continue;
    if (layer.op == "attention_backward" && (name == "max_q" || name == "max_k")) {
      value = shape(name == "max_q" ? 1 : 2).at(2);
    } else if (is_convolution(layer.op) && name == "groups") {
      value = integer_attribute(layer, "groups", 1);
    } else if (layer.op == "conv_backward" && name == "bias_sizes" && value != Shape{0}) {
      value = Shape{shape(0).at(1)};
    } else if (norm && name == "normalized_shape" && value.size() <= x.size()) {
      value = Shape(x.end() - std::ssize(value), x.end());
    } else if (norm && name == "N") {
      value = x.at(0);
    } else if (norm && name == "HxW" && x.size() >= 2) {
      value = element_count(std::span(x).subspan(2));
    }
  }
  layer.framework->arguments = call.dump();
}

}  // namespace firstdiff
