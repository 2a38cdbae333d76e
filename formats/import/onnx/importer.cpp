#include "formats/import/onnx/importer.h"

#include <algorithm>

#include "base/enum_names.h"
#include "formats/import/onnx/inputs.h"
#include "formats/import/onnx/operators.h"

namespace firstdiff {
namespace {

// A node keeps its name unless an earlier one has it. Made-up names avoid all the real ones.
void name_onnx_nodes(std::vector<OnnxNode>& outermost) {
  std::vector<OnnxNode*> nodes;
  nodes.reserve(outermost.size());
  for (OnnxNode& node : outermost) nodes.push_back(&node);
  std::set<std::string> taken;
  for (size_t index = 0; index < nodes.size(); ++index) {
    taken.insert(nodes[index]->name);
    for (OnnxBranch& branch : nodes[index]->branches) {
      for (OnnxNode& node : branch.nodes) nodes.push_back(&node);
    }
  }
  std::set<std::string> seen;
  for (size_t index = 0; index < nodes.size(); ++index) {
    OnnxNode& node = *nodes[index];
    if (node.name.empty() || !seen.insert(node.name).second) {
      node.name =
          claim_name(text("{}_{}", node.name.empty() ? node.type : node.name, index), taken);
    }
  }
}

void refuse_unsupported(const std::filesystem::path& path, const OnnxFile& file,
                        const std::vector<OnnxNode>& nodes, const OnnxTensors& tensors) {
  Unsupported unsupported = file.unsupported;
  for (const OnnxNode& node : nodes) find_unsupported(node, file.opset, tensors, unsupported);
  if (unsupported.empty()) return;
  std::vector<std::string> list;
  for (const auto& [what, count] : unsupported) {
    list.push_back(text("{} ({})", printable(what), count));
  }
  fail("{} has unsupported ops or types: {}. docs/reference/models.md lists what is supported",
       path.string(), join(list, ", "));
}

// The nodes of the branch that an If takes, and then one that copies to each of its outputs.
std::vector<OnnxNode> taken_branch(const OnnxNode& node, int64_t opset, OnnxTensors& tensors) {
  Translation choice(node, opset, tensors, {.name = node.name});
  if (choice.type(0).dtype != DType::kBool || element_count(choice.shape(0)) != 1) {
    choice.reject("needs one bool as its condition, not " + type_text(choice.type(0)));
  }
  const bool holds = read_value(*choice.values(0, "condition"), 0) != 0;
  const std::string wanted = holds ? "then_branch" : "else_branch";
  const auto branch = std::ranges::find(node.branches, wanted, &OnnxBranch::attribute);
  if (branch == node.branches.end() || branch->outputs.size() != node.outputs.size()) {
    choice.reject(
        text("needs a {} with {}", wanted, count_text(std::ssize(node.outputs), "output")));
  }
  std::vector<OnnxNode> nodes = branch->nodes;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    nodes.push_back({.name = i == 0 ? node.name : text("{}/{}", node.name, i),
                     .type = "Identity",
                     .inputs = {branch->outputs[i]},
                     .outputs = {node.outputs[i]}});
  }
  return nodes;
}

// A branch that is not taken is not checked, so it may hold unsupported operators.
void translate_nodes(const std::filesystem::path& path, const OnnxFile& file,
                     const std::vector<OnnxNode>& nodes, OnnxTensors& tensors) {
  for (const OnnxNode& node : nodes) {
    if (node.type != "If") {
      translate_node(node, file.opset, tensors);
      continue;
    }
    const std::vector<OnnxNode> branch = taken_branch(node, file.opset, tensors);
    refuse_unsupported(path, file, branch, tensors);
    translate_nodes(path, file, branch, tensors);
  }
}

// Exporters leave stale declarations behind, so a mismatch is worth a note but no refusal.
void add_onnx_output(const OnnxValue& output, ModelBuilder& builder, OnnxTensors& tensors) {
  if (!tensors.is_defined(output.name)) {
    fail("the model's output '{}' is not computed by any node", printable(output.name));
  }
  builder.add_output(tensors.id(output.name));
  const TensorType type = tensors.type(output.name);
  const DType declared = output.dtype.value_or(type.dtype);
  if (declared != type.dtype || !fits_declaration(output, type.shape)) {
    builder.note(text("output '{}' is {}, although the model declares {} {}", output.name,
                      type_text(type), name_of(declared), declared_shape_text(output)));
  }
}

}  // namespace

Model load_onnx_model(const std::filesystem::path& path, const ModelOptions& options,
                      const OpCatalog& ops) {
  OnnxFile file = read_onnx(path);
  name_onnx_nodes(file.nodes);
  ModelBuilder builder(path, options, ops);
  for (const auto& [values, holder] : file.external) builder.note_file(values, holder);
  OnnxTensors tensors(file, builder);
  refuse_unsupported(path, file, file.nodes, tensors);
  add_onnx_inputs(file, builder, tensors);
  translate_nodes(path, file, file.nodes, tensors);
  for (const OnnxValue& output : file.outputs) add_onnx_output(output, builder, tensors);
  return builder.finish();
}

}  // namespace firstdiff
