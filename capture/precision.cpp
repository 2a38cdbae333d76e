#include "capture/precision.h"

#include "formats/names.h"
#include "kernels/catalog.h"

namespace firstdiff {
namespace {

DType dtype_for(Precision precision) {
  if (precision == Precision::kFp16) return DType::kFloat16;
  return precision == Precision::kBf16 ? DType::kBFloat16 : DType::kFloat32;
}

void retype_tensors(Graph& graph, DType to) {
  std::vector<std::optional<DType>> storage_dtypes(graph.storages.size());
  for (Tensor& tensor : graph.tensors) {
    const DType from = tensor.type.dtype;
    std::optional<DType>& known = storage_dtypes[tensor.storage];
    if (known.value_or(from) != from && (is_float(from) || is_float(*known))) {
      fail("--precision cannot convert '{}': its memory is read as both {} and {}", tensor.name,
           name_of(from), name_of(*known));
    }
    if (is_float(from) && !known) {
      Storage& storage = graph.storages[tensor.storage];
      storage.bytes = storage.bytes / size_of(from) * size_of(to);
      storage.misalignment = storage.misalignment / size_of(from) * size_of(to) % kAlignment;
    }
    known = from;
    if (is_float(from)) tensor.type.dtype = to;
  }
}

}  // namespace

Graph with_precision(Graph graph, Precision precision) {
  const DType dtype = dtype_for(precision);
  retype_tensors(graph, dtype);
  for (Layer& layer : graph.layers) {
    layer.permissions.tf32 = precision == Precision::kTf32;
    layer.attributes.erase("out_dtype");
    if (layer.op == "cast" && graph.tensor(layer.outputs.front().tensor).type.dtype == dtype) {
      layer.attributes["to"] = name_of(dtype);
    }
  }
  return graph;
}

Model with_precision(Model model, Precision precision) {
  const std::vector<Tensor> before = model.graph.tensors;
  model.graph = with_precision(std::move(model.graph), precision);
  for (auto& [id, values] : model.values)
    values = converted(values, model.graph.tensor(id).type.dtype);
  if (model.graph.tensors != before) {
    model.notes.push_back(text("--precision {} converted all floating-point tensors to {}",
                               name_of(precision), name_of(dtype_for(precision))));
  }
  return model;
}

Graph with_library_defaults(Graph graph) {
  for (Layer& layer : graph.layers) {
    layer.permissions = {.tf32 = is_convolution(layer.op), .reduced_reduction = true};
  }
  return graph;
}

Graph with_tolerance(Graph graph, const std::optional<Tolerance>& tolerance) {
  for (Layer& layer : graph.layers) layer.permissions.tolerance = tolerance;
  return graph;
}

}  // namespace firstdiff
