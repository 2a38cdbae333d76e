// Quantised operators. Most differ from our ops only in the order of their operands.
#include "base/enum_names.h"
#include "formats/import/onnx/translators.h"

namespace firstdiff::from_onnx {
namespace {

constexpr size_t kLeftOut = SIZE_MAX;

void pass_dtype(Translation& node, const std::string& theirs, const std::string& ours) {
  const int64_t code = node.integer(theirs, 0);
  if (code == 0) return;
  const std::optional<DType> dtype = onnx_dtype(code);
  if (!dtype) node.give_up(text("with {} as its {}", onnx_dtype_text(code), theirs));
  node.set(ours, name_of(*dtype));
}

}  // namespace

void quantize_linear(Translation& node) {
  pass_dtype(node, "output_dtype", "out_dtype");
  pass_dtype(node, "precision", "precision");
  if (!is_float(node.type(1).dtype)) node.give_up("with a scale that is not a float");
  if (node.has(2) && node.type(2).dtype == DType::kInt32) node.give_up("to int32");
}

void dequantize_linear(Translation& node) { pass_dtype(node, "output_dtype", "out_dtype"); }

void qlinear_matmul(Translation& node) {
  if (is_float(node.type(0).dtype) || is_float(node.type(3).dtype) || is_float(node.type(7).dtype))
    node.give_up("of float8");
  node.keep_operands({0, 3, 2, 5, kLeftOut, 1, 4, 6, 7});
}

void qlinear_conv(Translation& node) {
  pad_convolution(node, 3);
  node.keep_operands({0, 3, 2, 5, 8, 1, 4, 6, 7});
}

void qgemm(Translation& node) { node.keep_operands({0, 3, 2, 5, 6, 1, 4, 7, 8}); }

void matmul_nbits(Translation& node) {
  if (node.has(4)) node.give_up("with g_idx");
  const Shape a = node.shape(0);
  const Shape b = node.shape(1);
  if (a.empty() || b.empty() || a.back() != node.required<int64_t>("K") ||
      b.front() != node.required<int64_t>("N"))
    node.reject(text("has a K or an N that does not suit {} and {}", shape_text(a), shape_text(b)));
  if (const int64_t level = node.integer("accuracy_level", 0); level > 1)
    node.set("narrowest", level == 2 ? "float16" : (level == 3 ? "bfloat16" : "int8"));
  node.keep_operands({0, 1, 2, 3, 5});
}

void qlinear_unary(Translation& node) { node.keep_operands({3, 4, 0, 1, 2}); }

void qlinear_binary(Translation& node) { node.keep_operands({6, 7, 0, 1, 2, 3, 4, 5}); }

void qlinear_where(Translation& node) { node.keep_operands({7, 8, 1, 2, 3, 4, 5, 6, 0}); }

void qlinear_average_pool(Translation& node) {
  // ONNX Runtime counts the taps that hang over the edge here, and not in AveragePool.
  if (node.integer("ceil_mode", 0) != 0 && node.integer("count_include_pad", 0) != 0)
    node.give_up("with both ceil_mode and count_include_pad");
  average_pool(node);
  qlinear_unary(node);
}

void qlinear_softmax(Translation& node) {
  qlinear_unary(node);
  softmax_of_opset(node, node.required<int64_t>("opset"));
}

}  // namespace firstdiff::from_onnx
