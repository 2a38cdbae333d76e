#include "formats/import/onnx/importer.h"

#include <algorithm>

#include "base/enum_names.h"
#include "formats/import/onnx/branches.h"
#include "formats/import/onnx/inputs.h"
#include "formats/import/onnx/operators.h"
#include "formats/import/onnx/unsupported_node.h"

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

// Nothing if the node is not to be run, and otherwise the nodes that take its place, if any.
std::optional<std::vector<OnnxNode>> try_node(const OnnxNode& node, int64_t opset,
                                              OnnxTensors& tensors, UnsupportedKinds& unsupported) {
  UnsupportedKinds obstacles;
  find_unsupported(node, opset, tensors, obstacles);
  for (const auto& [what, count] : obstacles) unsupported[what] += count;
  if (!obstacles.empty() || node.has_unreadable_tensor || reads_unknown(node, tensors))
    return std::nullopt;
  if (node.type == "If") return taken_branch(node, opset, tensors);
  try {
    translate_node(node, opset, tensors);
  } catch (const UnsupportedNode& variant) {
    ++unsupported[variant.what()];
    return std::nullopt;
  } catch (const NeedsFloats&) {
    ++unsupported[node.type + " of integers"];
    return std::nullopt;
  }
  return std::vector<OnnxNode>{};
}

// A branch that is not taken is not looked at, so it may hold unsupported operators.
void translate_nodes(const std::vector<OnnxNode>& nodes, int64_t opset, OnnxTensors& tensors,
                     UnsupportedKinds& unsupported) {
  for (const OnnxNode& node : nodes) {
    if (const auto inner = try_node(node, opset, tensors, unsupported)) {
      translate_nodes(*inner, opset, tensors, unsupported);
    } else {
      add_opaque_layer(node, tensors);
    }
  }
}

std::string unsupported_note(const UnsupportedKinds& unsupported) {
  std::vector<std::string> list;
  for (const auto& [what, count] : unsupported) list.push_back(text("{} ({})", what, count));
  return text("firstdiff does not support {}, so the nodes that need this are not run or judged",
              join(list, ", "));
}

std::string generated_inputs_text(const OnnxTensors& tensors) {
  const std::set<std::string>& names = tensors.early_values().generated_inputs();
  if (names.empty()) return "";
  return text("the model's shapes follow from the values that were generated for '{}'",
              join(std::vector(names.begin(), names.end()), "', '"));
}

// Exporters leave stale declarations behind, so a mismatch is worth a note but no refusal.
void add_onnx_output(const OnnxValue& output, ModelBuilder& builder, OnnxTensors& tensors) {
  if (!tensors.is_defined(output.name)) {
    fail("the model's output '{}' is not computed by any node", printable(output.name));
  }
  if (tensors.is_unknown(output.name)) return;
  builder.add_output(tensors.id(output.name));
  const TensorType type = tensors.type(output.name);
  const DType declared = output.dtype.value_or(type.dtype);
  if (declared != type.dtype || !fits_declaration(output, type.shape)) {
    builder.note(text("output '{}' is {}, although the model declares {} {}", output.name,
                      type_text(type), name_of(declared), declared_shape_text(output)));
  }
}

}  // namespace

Model translate_onnx(const std::filesystem::path& path, OnnxFile file, const ModelOptions& options,
                     const OpCatalog& ops) {
  name_onnx_nodes(file.nodes);
  ModelBuilder builder(path, options, ops);
  for (const auto& [values, holder] : file.external) builder.note_file(values, holder);
  OnnxTensors tensors(file, builder);
  add_onnx_inputs(file, builder, tensors);
  try {
    translate_nodes(file.nodes, file.opset, tensors, file.unsupported);
  } catch (const Error& error) {
    const std::string generated = generated_inputs_text(tensors);
    if (generated.empty()) throw;
    fail("{}. Note that {}; --input gives real ones", error.what(), printable(generated));
  }
  if (std::string note = generated_inputs_text(tensors); !note.empty()) builder.note(note);
  if (!file.unsupported.empty()) builder.note(unsupported_note(file.unsupported));
  for (const OnnxValue& output : file.outputs) add_onnx_output(output, builder, tensors);
  return builder.finish();
}

}  // namespace firstdiff
