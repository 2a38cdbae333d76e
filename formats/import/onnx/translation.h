// The translation of one ONNX node into a layer.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "formats/import/onnx/tensors.h"

namespace firstdiff {

/// The node's attribute, if it has it. Throws if it is of another kind.
template <class Kind>
std::optional<Kind> find_attribute(const OnnxNode& node, const std::string& name) {
  const auto found = node.attributes.find(name);
  if (found == node.attributes.end()) return std::nullopt;
  if (const Kind* value = std::get_if<Kind>(&found->second)) return *value;
  fail("node '{}' ({}) has an attribute {} of the wrong type", printable(node.name), node.type,
       name);
}

/// A valid node that firstdiff cannot translate. The text names its kind: "Einsum of integers".
class UnsupportedNode : public Error {
 public:
  using Error::Error;
};

/// Starts as a layer with all of the node's operands and outputs and no attributes.
class Translation {
 public:
  Translation(const OnnxNode& node, int64_t opset, OnnxTensors& tensors, Layer layer);

  [[nodiscard]] const OnnxNode& node() const { return node_; }
  [[nodiscard]] const Layer& layer() const { return layer_; }
  [[nodiscard]] int64_t opset() const { return opset_; }

  template <class Kind>
  [[nodiscard]] Kind attribute(const std::string& name, Kind fallback) const {
    return find_attribute<Kind>(node_, name).value_or(std::move(fallback));
  }
  [[nodiscard]] int64_t integer(const std::string& name, int64_t fallback) const {
    return attribute(name, fallback);
  }
  template <class Kind>
  [[nodiscard]] Kind required(const std::string& name) const {
    std::optional<Kind> value = find_attribute<Kind>(node_, name);
    if (!value) reject("lacks the attribute " + name);
    return *std::move(value);
  }

  [[nodiscard]] bool has(size_t operand) const;
  [[nodiscard]] bool has_output(size_t output) const;
  /// Whether the node has this output and something reads it.
  [[nodiscard]] bool is_used(size_t output) const;
  [[nodiscard]] TensorType type(size_t operand) const;
  [[nodiscard]] Shape shape(size_t operand) const { return type(operand).shape; }

  /// The values of an operand that our op takes as an attribute. `role` names it in errors.
  ArrayPtr values(size_t operand, std::string_view role);
  Shape integers(size_t operand, std::string_view role);
  /// Rejects the node unless the operand has exactly one element.
  void require_one_number(size_t operand, std::string_view role) const;
  int64_t nonzero_count(size_t operand);
  [[nodiscard]] std::optional<Shape> recorded_shape(size_t output) const {
    return tensors_.recorded_shape(outputs_.at(output));
  }
  /// A list that older opsets give as the attribute `name` and newer ones as an operand.
  std::optional<Shape> list(size_t operand, const std::string& name);

  /// Brings axes into [0, rank), and refuses repeats.
  [[nodiscard]] std::vector<size_t> axes(const Shape& typed, size_t rank) const;

  void set(const std::string& name, Attribute value) { layer_.attributes[name] = std::move(value); }
  void set_op(std::string op) { layer_.op = std::move(op); }
  /// Gives the layer only these operands. Any other must have been read, or passed to ignore().
  void keep_operands(std::vector<size_t> operands) { kept_ = std::move(operands); }
  /// Marks an operand whose values do not matter.
  void ignore(size_t operand) { consumed_.insert(operand); }
  /// Gives the layer these tensors as its operands, in place of the node's.
  void use_operands(std::vector<TensorId> operands);
  /// Gives the layer this constant as its only operand.
  void use_constant(ArrayPtr values);
  /// Call this before computing a constant of this type; see kMostImportElementsInAll.
  void count_computed(const TensorType& type) { tensors_.count_computed(type, layer_.name); }
  /// Leaves out the later outputs if nothing uses them. Returns whether any remains.
  bool drop_unused_outputs();
  /// Gives the layer only the outputs that the node has.
  void drop_absent_outputs();
  /// Gives the layer exactly `count` outputs. Those that the node lacks get made-up names.
  void keep_outputs(size_t count);

  // For nodes that need more than their own operands, or more than one layer.
  /// kNoTensor if the operand is left out.
  TensorId operand(size_t operand);
  TensorId add_constant(const std::string& role, ArrayPtr values);
  /// For values that are made from the model's weights.
  TensorId add_weight(const std::string& role, ArrayPtr values) {
    return tensors_.add_weight(outputs_.front() + "_" + role, std::move(values));
  }
  /// Adds the layer NODE/ROLE before the node's own. Its result is `output`, if that is given.
  TensorId add_step(const std::string& role, std::string op, std::vector<TensorId> inputs,
                    Attributes attributes = {}, std::string output = "");

  // For random operators; see OnnxTensors.
  [[nodiscard]] const std::string& output_name(size_t output) const { return outputs_.at(output); }
  TensorId add_draws(const std::string& output, ArrayPtr own) {
    return tensors_.add_draws(output, std::move(own));
  }
  TensorId add_draws(const std::string& output, const TensorType& type, Recipe own) {
    return tensors_.add_draws(output, type, own);
  }
  std::vector<double> random_fractions(const Shape& shape) {
    return tensors_.random_fractions(layer_.name, shape);
  }

  /// For a node that is valid. Throws the UnsupportedNode "TYPE VARIANT", so that it is not run.
  [[noreturn]] void give_up(const std::string& variant) const;
  /// Throws "node 'NAME' (TYPE) PROBLEM".
  [[noreturn]] void reject(const std::string& problem) const;

  /// Adds the layer to the graph.
  void finish();

 private:
  [[nodiscard]] std::string node_text() const;
  [[nodiscard]] const std::string& operand_name(size_t operand) const;

  const OnnxNode& node_;
  int64_t opset_;
  OnnxTensors& tensors_;
  Layer layer_;
  std::vector<size_t> kept_;
  std::set<size_t> consumed_;
  std::vector<std::string> outputs_;
};

}  // namespace firstdiff
