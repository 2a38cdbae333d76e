// Normalisations whose operands or outputs differ from those of our ops.
#include "base/enum_names.h"
#include "formats/import/onnx/translators.h"

namespace firstdiff::from_onnx {
namespace {

// The result is a constant and not a layer, so that another runtime's recorded outputs lack no
// layer.
TensorId per_channel(Translation& node, size_t operand, const std::string& role) {
  const Shape x = node.shape(0);
  const auto groups = node.required<int64_t>("num_groups");
  if (x.size() < 2 || groups < 1 || x[1] % groups != 0 || node.shape(operand) != Shape{groups}) {
    node.reject(text("needs one {} for each of {} equal groups of the channels of {}, not {}", role,
                     groups, shape_text(x), shape_text(node.shape(operand))));
  }
  std::vector<double> values;
  for (const double value : read_values(*node.values(operand, role))) {
    values.insert(values.end(), static_cast<size_t>(x[1] / groups), value);
  }
  return node.add_weight(role, array_from_values({node.type(operand).dtype, {x[1]}}, values));
}

}  // namespace

void batch_normalization(Translation& node) {
  if (node.integer("training_mode", 0) == 0) {
    node.drop_unused_outputs();
    return;
  }
  if (!node.has(3) || !node.has(4)) node.reject("lacks its running mean or variance");
  node.set_op("batch_norm_training");
  node.keep_outputs(3);
  node.set("statistics", int64_t{0});
  node.set("unbiased", int64_t{0});
  // ONNX's momentum weighs the old value, and its default is a float32.
  node.set("momentum", 1 - node.attribute("momentum", double{0.9F}));
}

void layer_normalization(Translation& node) {
  if (!node.drop_unused_outputs()) return;
  node.keep_outputs(3);
  node.set("statistics", int64_t{1});
  const std::optional<DType> dtype = onnx_dtype(node.integer("stash_type", 1));
  node.set("statistics_dtype", name_of(dtype.value_or(DType::kFloat32)));
}

void skip_layer_normalization(Translation& node) {
  if (node.has_output(1) || node.has_output(2)) node.give_up("that gives its statistics");
  node.keep_operands({0, 2, 3, 1, 4});
  node.set("epsilon", node.attribute("epsilon", double{1e-12F}));
  if (node.has_output(3)) node.set("sum", int64_t{1});
  node.drop_absent_outputs();
}

// Until opset 21, scale and bias had one value for each group.
void group_normalization(Translation& node) {
  if (node.opset() >= 21) return;
  node.use_operands({node.operand(0), per_channel(node, 1, "scale"), per_channel(node, 2, "bias")});
}

}  // namespace firstdiff::from_onnx
