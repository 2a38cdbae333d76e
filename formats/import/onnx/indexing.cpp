// Operators with one number as an operand, which becomes an attribute.
#include "base/error.h"
#include "formats/import/onnx/translators.h"

namespace firstdiff::from_onnx {
namespace {

// A float is truncated, as OneHot asks.
void number_as_attribute(Translation& node, const std::string& name) {
  node.require_one_number(1, name);
  node.set(name, read_integers(*converted(node.values(1, name), DType::kInt64)).front());
}

}  // namespace

void top_k(Translation& node) {
  node.keep_operands({0});
  if (node.opset() >= 10) number_as_attribute(node, "k");
}

void cumsum(Translation& node) {
  node.keep_operands({0});
  number_as_attribute(node, "axis");
}

void trilu(Translation& node) {
  node.keep_operands({0});
  if (node.has(1)) number_as_attribute(node, "k");
}

void nonzero(Translation& node) {
  // ONNX gives such a result no rows, and ONNX Runtime gives it one.
  if (node.shape(0).empty()) node.give_up("of a scalar");
  const int64_t count = node.nonzero_count(0);
  // The later nodes of a recording follow its count, even if that is wrong.
  const Shape recorded = node.recorded_shape(0).value_or(Shape{});
  const bool fits = recorded.size() == 2 && recorded[1] <= element_count(node.shape(0));
  if (fits && recorded[1] == 0 && count > 0)
    node.give_up("whose recorded result is empty, although its operand is not all zeros");
  node.set("count", fits ? recorded[1] : count);
}

void one_hot(Translation& node) {
  node.keep_operands({0, 2});
  number_as_attribute(node, "depth");
}

}  // namespace firstdiff::from_onnx
