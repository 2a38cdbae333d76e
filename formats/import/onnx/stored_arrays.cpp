#include "formats/import/onnx/stored_arrays.h"

#include <algorithm>

#include "formats/import/onnx/importer.h"
#include "formats/import/onnx/translators.h"

namespace firstdiff {
namespace {

void list_constants(const std::vector<OnnxNode>& nodes, std::vector<ArrayPtr>& arrays) {
  for (const OnnxNode& node : nodes) {
    const bool listed = std::ranges::any_of(node.attributes, [](const auto& attribute) {
      return attribute.first.starts_with("value_int") || attribute.first.starts_with("value_float");
    });
    if (node.tensor) arrays.push_back(node.tensor);
    if (node.type == "Constant" && listed) arrays.push_back(from_onnx::constant_value(node));
    for (const OnnxBranch& branch : node.branches) list_constants(branch.nodes, arrays);
  }
}

bool has_fixed_sizes(const OnnxValue& input) {
  return input.shape && std::ranges::all_of(*input.shape, [](const OnnxDimension& dimension) {
           return dimension.size >= 0;
         });
}

}  // namespace

std::vector<ArrayPtr> onnx_weights(const std::filesystem::path& path, const OpCatalog& ops) {
  const OnnxFile file = read_onnx(path);
  std::vector<ArrayPtr> arrays;
  for (const auto& [name, values] : file.initializers) arrays.push_back(values);
  list_constants(file.nodes, arrays);
  if (!std::ranges::all_of(file.inputs, has_fixed_sizes)) return arrays;
  for (const auto& [id, values] : translate_onnx(path, file, {}, ops).values)
    arrays.push_back(values);
  return arrays;
}

}  // namespace firstdiff
