#include "formats/import/onnx/unsupported_node.h"

#include <algorithm>

namespace firstdiff {
namespace {

/// The graphs in a node may read any tensor around them. Their own are in the list too.
void list_reads(const OnnxNode& node, std::vector<std::string>& names) {
  names.insert(names.end(), node.inputs.begin(), node.inputs.end());
  for (const OnnxBranch& branch : node.branches) {
    for (const OnnxNode& inner : branch.nodes) list_reads(inner, names);
    names.insert(names.end(), branch.outputs.begin(), branch.outputs.end());
  }
}

}  // namespace

bool reads_unknown(const OnnxNode& node, const OnnxTensors& tensors) {
  return std::ranges::any_of(node.inputs,
                             [&](const std::string& name) { return tensors.is_unknown(name); });
}

void add_opaque_layer(const OnnxNode& node, OnnxTensors& tensors) {
  Layer layer{.name = node.name, .op = kOpaque, .call = "onnx::" + node.type};
  if (node.type.find("::") != std::string::npos) layer.call = node.type;
  std::vector<std::string> reads;
  list_reads(node, reads);
  std::set<std::string> seen;
  for (const std::string& name : reads) {
    if (tensors.has_tensor(name) && seen.insert(name).second)
      layer.inputs.push_back(tensors.id(name));
  }
  // A translation that gave up may have computed some outputs in steps of its own.
  std::vector<std::string> outputs;
  for (const std::string& name : node.outputs) {
    if (!name.empty() && !tensors.is_defined(name)) outputs.push_back(name);
  }
  if (outputs.empty()) outputs.push_back(tensors.claim(node.name + "_unused"));
  tensors.add_opaque_layer(std::move(layer), outputs);
}

}  // namespace firstdiff
