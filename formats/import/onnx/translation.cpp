#include "formats/import/onnx/translation.h"

#include <numeric>

#include "base/error.h"

namespace firstdiff {

Translation::Translation(const OnnxNode& node, int64_t opset, OnnxTensors& tensors, Layer layer)
    : node_(node),
      opset_(opset),
      tensors_(tensors),
      layer_(std::move(layer)),
      kept_(node.inputs.size()),
      outputs_(node.outputs) {
  std::iota(kept_.begin(), kept_.end(), 0);
  for (const std::string& input : node.inputs) {
    if (!input.empty() && !tensors.is_defined(input)) {
      reject(text("reads '{}', which no input, weight or earlier node defines", printable(input)));
    }
  }
  if (outputs_.empty()) reject("has no output");
  for (std::string& output : outputs_) {
    if (output.empty()) output = tensors.claim(layer_.name + "_unused");
  }
}

bool Translation::has(size_t operand) const {
  return operand < node_.inputs.size() && !node_.inputs[operand].empty();
}

bool Translation::has_output(size_t output) const {
  return output < node_.outputs.size() && !node_.outputs[output].empty();
}

bool Translation::is_used(size_t output) const {
  return output < outputs_.size() && tensors_.is_used(outputs_[output]);
}

const std::string& Translation::operand_name(size_t operand) const {
  if (!has(operand)) reject(text("lacks its operand number {}", operand + 1));
  return node_.inputs[operand];
}

TensorType Translation::type(size_t operand) const { return tensors_.type(operand_name(operand)); }

ArrayPtr Translation::values(size_t operand, std::string_view role) {
  consumed_.insert(operand);
  return tensors_.evaluate(operand_name(operand),
                           text("{} needs its {} before the model runs", node_text(), role));
}

Shape Translation::integers(size_t operand, std::string_view role) {
  if (is_float(type(operand).dtype)) {
    reject(text("needs integers as its {}, not {}", role, type_text(type(operand))));
  }
  return read_integers(*values(operand, role));
}

void Translation::require_one_number(size_t operand, std::string_view role) const {
  if (element_count(shape(operand)) != 1)
    reject(text("needs one number as its {}, not {}", role, type_text(type(operand))));
}

int64_t Translation::nonzero_count(size_t operand) {
  return tensors_.nonzero_count(
      operand_name(operand),
      text("{} needs to count its results before the model runs", node_text()));
}

std::optional<Shape> Translation::list(size_t operand, const std::string& name) {
  std::optional<Shape> given = find_attribute<Shape>(node_, name);
  if (!has(operand)) return given;
  if (given) reject(text("has its {} both as an attribute and as an operand", name));
  return integers(operand, name);
}

std::vector<size_t> Translation::axes(const Shape& typed, size_t rank) const {
  const auto count = static_cast<int64_t>(rank);
  std::vector<size_t> result;
  std::set<int64_t> seen;
  for (const int64_t axis : typed) {
    if (axis < -count || axis >= count || !seen.insert((axis + count) % count).second) {
      reject(text("has the axes {}, which do not suit {}", index_text(typed),
                  count_text(count, "dimension")));
    }
    result.push_back(static_cast<size_t>((axis + count) % count));
  }
  return result;
}

void Translation::use_operands(std::vector<TensorId> operands) {
  kept_.clear();
  layer_.inputs = std::move(operands);
}

void Translation::use_constant(ArrayPtr values) {
  use_operands({add_constant("value", std::move(values))});
}

void Translation::drop_absent_outputs() {
  outputs_ = node_.outputs;
  std::erase(outputs_, "");
}

void Translation::keep_outputs(size_t count) {
  while (outputs_.size() < count) outputs_.push_back(tensors_.claim(layer_.name + "_unused"));
  outputs_.resize(count);
}

TensorId Translation::operand(size_t operand) {
  consumed_.insert(operand);
  return has(operand) ? tensors_.id(node_.inputs[operand]) : kNoTensor;
}

TensorId Translation::add_constant(const std::string& role, ArrayPtr values) {
  return tensors_.add_constant(outputs_.front() + "_" + role, std::move(values));
}

TensorId Translation::add_step(const std::string& role, std::string op,
                               std::vector<TensorId> inputs, Attributes attributes,
                               std::string output) {
  Layer step{.name = layer_.name + "/" + role, .op = std::move(op), .call = layer_.call};
  step.inputs = std::move(inputs);
  step.attributes = std::move(attributes);
  if (output.empty()) output = tensors_.claim(step.name);
  tensors_.add_layer(std::move(step), {output});
  return tensors_.id(output);
}

bool Translation::drop_unused_outputs() {
  while (outputs_.size() > 1 && !tensors_.is_used(outputs_.back())) outputs_.pop_back();
  return outputs_.size() > 1;
}

std::string Translation::node_text() const {
  return text("node '{}' ({})", printable(layer_.name), node_.type);
}

void Translation::give_up(const std::string& variant) const {
  fail<UnsupportedNode>("{} {}", node_.type, variant);
}

void Translation::reject(const std::string& problem) const { fail("{} {}", node_text(), problem); }

void Translation::finish() {
  for (const size_t kept : kept_) layer_.inputs.push_back(operand(kept));
  for (size_t i = 0; i < node_.inputs.size(); ++i) {
    if (has(i) && !consumed_.contains(i)) {
      reject(text("has the unexpected operand '{}'", printable(node_.inputs[i])));
    }
  }
  tensors_.add_layer(layer_, outputs_);
}

}  // namespace firstdiff
