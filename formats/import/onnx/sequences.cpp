// Operators on sequences: recurrent layers and Fourier transforms.
#include "formats/import/onnx/translators.h"

namespace firstdiff::from_onnx {
namespace {

int64_t one_integer(Translation& node, size_t operand, std::string_view role) {
  node.require_one_number(operand, role);
  return node.integers(operand, role).front();
}

}  // namespace

// An output that the node leaves out is not computed, since no recording could hold it.
void recurrent(Translation& node) {
  if (const auto names = node.attribute<std::string>("activations", ""); !names.empty())
    node.set("activations", in_lower_case(names));
  std::vector<std::string> results{"sequence", "last_hidden"};
  if (node.layer().op == "lstm") results.emplace_back("last_cell");
  for (size_t i = 0; i < results.size(); ++i) {
    if (!node.has_output(i)) node.set(results[i], int64_t{0});
  }
  node.drop_absent_outputs();
}

void dft(Translation& node) {
  node.keep_operands({0});
  if (node.has(1)) node.set("length", one_integer(node, 1, "dft_length"));
  if (node.opset() < 20) {
    node.set("axis", node.integer("axis", 1));
  } else if (node.has(2)) {
    node.set("axis", one_integer(node, 2, "axis"));
  }
}

void stft(Translation& node) {
  node.keep_operands({0, 2});
  node.set("hop", one_integer(node, 1, "frame_step"));
  if (node.has(3)) node.set("length", one_integer(node, 3, "frame_length"));
}

}  // namespace firstdiff::from_onnx
