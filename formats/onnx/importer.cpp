#include "formats/onnx/importer.h"

#include "formats/names.h"
#include "formats/onnx/inputs.h"
#include "formats/onnx/operators.h"

namespace firstdiff {
namespace {

// A node keeps its name unless an earlier one has it. Made-up names avoid all the real ones.
void name_onnx_nodes(std::vector<OnnxNode>& nodes) {
  std::set<std::string> taken;
  for (const OnnxNode& node : nodes) taken.insert(node.name);
  std::set<std::string> seen;
  for (size_t index = 0; index < nodes.size(); ++index) {
    OnnxNode& node = nodes[index];
    if (node.name.empty() || !seen.insert(node.name).second) {
      node.name =
          claim_name(text("{}_{}", node.name.empty() ? node.type : node.name, index), taken);
    }
  }
}

void refuse_unsupported(const std::filesystem::path& path, const OnnxFile& file,
                        const OnnxTensors& tensors) {
  Unsupported unsupported = file.unsupported;
  for (const OnnxNode& node : file.nodes) find_unsupported(node, file.opset, tensors, unsupported);
  if (unsupported.empty()) return;
  std::vector<std::string> list;
  for (const auto& [what, count] : unsupported) {
    list.push_back(text("{} ({})", printable(what), count));
  }
  fail("{} has unsupported ops or types: {}. docs/models.md lists what is supported", path.string(),
       join(list, ", "));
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
  OnnxTensors tensors(file, builder);
  refuse_unsupported(path, file, tensors);
  add_onnx_inputs(file, builder, tensors);
  for (const OnnxNode& node : file.nodes) translate_node(node, file.opset, tensors);
  for (const OnnxValue& output : file.outputs) add_onnx_output(output, builder, tensors);
  return builder.finish();
}

}  // namespace firstdiff
