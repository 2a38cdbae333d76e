// Operators that compute, and whose defaults or operands differ from those of our ops.
#include <algorithm>
#include <numeric>

#include "base/enum_names.h"
#include "formats/import/onnx/translators.h"

namespace firstdiff::from_onnx {
namespace {

double one_number(Translation& node, size_t operand, std::string_view role) {
  node.require_one_number(operand, role);
  return read_value(*node.values(operand, role), 0);
}

// Our cast leaves open what a float8 makes of a number beyond its range, and ONNX's does not.
void set_cast_dtype(Translation& node, DType dtype) {
  if (!is_float8(dtype)) {
    node.set("to", name_of(dtype));
    return;
  }
  node.set_op("quantize");
  node.set("out_dtype", name_of(dtype));
  node.set("saturate", node.integer("saturate", 1));
}

}  // namespace

void softmax_of_opset(Translation& node, int64_t opset) {
  if (opset >= 13) return;
  node.set("axis", node.integer("axis", 1));
  node.set("flatten", int64_t{1});
}

void softmax(Translation& node) { softmax_of_opset(node, node.opset()); }

// ONNX's defaults are these constants rounded to float32.
void selu(Translation& node) {
  node.set("alpha", node.attribute("alpha", 1.67326319217681884765625));
  node.set("gamma", node.attribute("gamma", 1.05070102214813232421875));
}

void fast_gelu(Translation& node) { node.set("approximate", "tanh"); }

void quick_gelu(Translation& node) { node.set("alpha", node.attribute("alpha", double{1.702F})); }

void reduce(Translation& node) {
  node.keep_operands({0});
  const Shape axes = node.list(1, "axes").value_or(Shape{});
  if (!axes.empty() || node.integer("noop_with_empty_axes", 0) != 0) node.set("axes", axes);
}

void global_lp_pool(Translation& node) {
  const size_t rank = node.shape(0).size();
  if (rank < 2) node.reject("needs a batch and channels");
  Shape axes(rank - 2);
  std::iota(axes.begin(), axes.end(), 2);
  node.set("axes", axes);
  const int64_t p = node.integer("p", 2);
  if (p == 1) {
    node.set_op("reduce_l1");
  } else if (p != 2) {
    node.set_op("reduce_lp");
    node.set("p", p);
  }
}

void cast(Translation& node) {
  const auto code = node.required<int64_t>("to");
  const std::optional<DType> dtype = onnx_dtype(code);
  if (!dtype) node.reject("casts to the unsupported " + onnx_dtype_text(code));
  set_cast_dtype(node, *dtype);
}

void cast_like(Translation& node) {
  node.keep_operands({0});
  node.ignore(1);
  set_cast_dtype(node, node.type(1).dtype);
}

void dropout(Translation& node) {
  node.keep_operands({0});
  node.ignore(1);
  if (node.has(2) && one_number(node, 2, "training_mode") != 0) {
    const double ratio = node.has(1) ? one_number(node, 1, "ratio") : 0.5;
    if (ratio != 0) return training_dropout(node, ratio);
  }
  if (node.is_used(1)) {
    const TensorId kept = node.add_constant("kept", array_from_values({DType::kBool, {}}, {{1.0}}));
    node.add_step("mask", "expand", {kept}, {{"shape", node.shape(0)}}, node.node().outputs[1]);
  }
  node.keep_outputs(1);
}

void bit_shift(Translation& node) {
  if (node.required<std::string>("direction") == "RIGHT") node.set_op("shift_right");
}

// A lone operand is multiplied by 1, since our op is a product.
void einsum(Translation& node) {
  if (node.node().inputs.size() != 1) return;
  auto equation = node.required<std::string>("equation");
  equation.insert(std::min(equation.find('-'), equation.size()), ",");
  node.set("equation", equation);
  const ArrayPtr one = array_from_values({node.type(0).dtype, {}}, {{1.0}});
  node.use_operands({node.operand(0), node.add_constant("one", one)});
}

}  // namespace firstdiff::from_onnx
