// Operators whose values are known at import. All but Constant become a layer that copies or
// expands a constant source, so that every computing node of the model has its layer.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formats/core/element.h"
#include "formats/import/onnx/translators.h"

namespace firstdiff::from_onnx {
namespace {

ArrayPtr int64_list(const Shape& values) {
  return array_from_integers({DType::kInt64, {std::ssize(values)}}, values);
}

ArrayPtr int64_scalar(int64_t value) { return array_from_integers({DType::kInt64, {}}, {{value}}); }

ArrayPtr range_operand(Translation& node, size_t operand, std::string_view role) {
  const TensorType type = node.type(operand);
  if (element_count(type.shape) != 1 || type.dtype != node.type(0).dtype) {
    node.reject(text("needs three numbers of one dtype, but its {} is {}", role, type_text(type)));
  }
  return node.values(operand, role);
}

// long double holds every int64 exactly. Its width differs between x86-64 and aarch64, so floats
// are computed in float64, as runtimes do.
long double range_number(const Array& array) {
  if (is_float(array.type().dtype)) return read_value(array, 0);
  return static_cast<long double>(read_integers(array).front());
}

}  // namespace

ArrayPtr constant_value(const OnnxNode& node) {
  if (node.outputs.size() == 1 && node.attributes.size() == 1) {
    if (node.tensor) return node.tensor;
    if (const auto one = find_attribute<int64_t>(node, "value_int")) return int64_scalar(*one);
    if (const auto list = find_attribute<Shape>(node, "value_ints")) return int64_list(*list);
    if (const auto one = find_attribute<double>(node, "value_float")) {
      return array_from_values({DType::kFloat32, {}}, {{*one}});
    }
    if (const auto list = find_attribute<std::vector<double>>(node, "value_floats")) {
      return array_from_values({DType::kFloat32, {std::ssize(*list)}}, *list);
    }
  }
  fail("node '{}' (Constant) must have one value and one output", printable(node.name));
}

void constant_of_shape(Translation& node) {
  node.set("shape", node.integers(0, "shape"));
  const ArrayPtr& value = node.node().tensor;
  if (!value && node.node().attributes.empty()) {
    node.use_constant(array_from_values({DType::kFloat32, {}}, {{0.0}}));
  } else if (value && element_count(value->type().shape) == 1) {
    node.use_constant(array_from_bytes({value->type().dtype, {}}, read_bytes(*value)));
  } else {
    node.reject("needs a tensor of one element as its value");
  }
}

void shape(Translation& node) {
  node.ignore(0);
  const Shape sizes = node.shape(0);
  const int64_t rank = std::ssize(sizes);
  const auto position = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = position(node.integer("start", 0));
  const int64_t end = std::max(start, position(node.integer("end", rank)));
  node.use_constant(int64_list({sizes.begin() + start, sizes.begin() + end}));
}

void size(Translation& node) {
  node.ignore(0);
  node.use_constant(int64_scalar(element_count(node.shape(0))));
}

void range(Translation& node) {
  const long double start = range_number(*range_operand(node, 0, "start"));
  const long double limit = range_number(*range_operand(node, 1, "limit"));
  const long double step = range_number(*range_operand(node, 2, "step"));
  const DType dtype = node.type(0).dtype;
  const auto first = static_cast<double>(start);
  const auto stride = static_cast<double>(step);
  const double steps = is_float(dtype) ? std::ceil((static_cast<double>(limit) - first) / stride)
                                       : static_cast<double>(std::ceil((limit - start) / step));
  if (step == 0 || !(steps <= static_cast<double>(kMostImportElements))) {
    node.reject(text("would have {} elements; the limit is {}", steps, kMostImportElements));
  }
  const TensorType type{dtype, {static_cast<int64_t>(std::max(steps, 0.0))}};
  node.count_computed(type);
  std::vector<std::byte> bytes(static_cast<size_t>(byte_count(type)));
  for (int64_t i = 0; i < type.shape[0]; ++i) {
    const long double value = start + static_cast<long double>(i) * step;
    store_bits(bytes.data(), dtype, i,
               is_float(dtype) || dtype == DType::kBool
                   ? encode(dtype, first + static_cast<double>(i) * stride)
                   : static_cast<uint64_t>(static_cast<int64_t>(value)));
  }
  node.use_constant(array_from_bytes(type, std::move(bytes)));
}

}  // namespace firstdiff::from_onnx
