#include "capture/run/precision.h"

#include <algorithm>

#include "base/enum_names.h"
#include "formats/core/overflow.h"
#include "kernels/cpu/cpu_catalog.h"
#include "kernels/shapes/catalog.h"

namespace firstdiff {
namespace {

DType dtype_for(Precision precision) {
  if (precision == Precision::kFp16) return DType::kFloat16;
  return precision == Precision::kBf16 ? DType::kBFloat16 : DType::kFloat32;
}

std::vector<std::vector<Tensor*>> views_by_storage(Graph& graph) {
  std::vector<std::vector<Tensor*>> views(graph.storages.size());
  for (Tensor& tensor : graph.tensors) views[tensor.storage].push_back(&tensor);
  return views;
}

/// Converts a storage, if it holds floats, with all its views.
void retype_storage(Graph& graph, const std::vector<Tensor*>& views, DType to) {
  if (views.empty()) return;
  const DType from = views.front()->type.dtype;
  for (Tensor* view : views) {
    DType& dtype = view->type.dtype;
    if (dtype != from && (is_float(dtype) || is_float(from))) {
      fail("the memory of '{}' is read as both {} and {}", view->name, name_of(dtype),
           name_of(from));
    }
    if (is_float(dtype)) dtype = to;
  }
  if (!is_float(from)) return;
  Storage& storage = graph.storages[views.front()->storage];
  storage.bytes = storage.bytes / size_of(from) * size_of(to);
  storage.misalignment = storage.misalignment / size_of(from) * size_of(to) % kAlignment;
}

/// A cast to any float type now casts to `dtype`. Other float dtype attributes are dropped.
void retype_attributes(Layer& layer, DType dtype) {
  const auto dropped = std::erase_if(layer.attributes, [](const auto& attribute) {
    const std::optional<DType> named = named_dtype(attribute.second);
    return named && is_float(*named);
  });
  if (layer.op == "cast" && dropped > 0) layer.attributes["to"] = name_of(dtype);
}

void retype_graph(Graph& graph, DType dtype) {
  const std::vector<std::vector<Tensor*>> views = views_by_storage(graph);
  for (const std::vector<Tensor*>& of_one : views) retype_storage(graph, of_one, dtype);
  for (Layer& layer : graph.layers) {
    if (!is_known_op(layer.op)) continue;
    retype_attributes(layer, dtype);
    const std::vector<OutputType> types = op_catalog().infer(graph, layer);
    for (size_t i = 0; i < std::min(types.size(), layer.outputs.size()); ++i) {
      const Tensor& output = graph.tensor(layer.outputs[i].tensor);
      // Memory that was written before keeps its dtype.
      if (output.version == 0) retype_storage(graph, views[output.storage], types[i].type.dtype);
    }
  }
}

}  // namespace

std::optional<DType> named_dtype(const Attribute& attribute) {
  const auto* word = std::get_if<std::string>(&attribute);
  return word == nullptr ? std::nullopt : find_name<DType>(*word);
}

Graph with_precision(Graph graph, Precision precision) {
  for (Layer& layer : graph.layers) {
    layer.permissions.tf32 = precision == Precision::kTf32;
    layer.permissions.bf16 = false;
  }
  if (has_framework_calls(graph)) {
    if (dtype_for(precision) == DType::kFloat32) return graph;
    fail(
        "--precision {} cannot convert PyTorch's calls; only fp32 and tf32 apply, to turn TF32 off "
        "or on",
        name_of(precision));
  }
  try {
    retype_graph(graph, dtype_for(precision));
    check_layers(graph);
  } catch (const Error& error) {
    fail(
        "--precision {} cannot convert this model: {}. It makes floats {}, but the statistics "
        "that layers write stay float32",
        name_of(precision), error.what(), name_of(dtype_for(precision)));
  }
  return graph;
}

void require_range(const Graph& graph, Precision precision,
                   const std::function<ArrayPtr(TensorId)>& values, Notes& notes) {
  const DType dtype = dtype_for(precision);
  if (has_framework_calls(graph)) return;  // Nothing is converted.
  for (const Source& source : graph.sources) {
    const Tensor& tensor = graph.tensor(source.tensor);
    if (!is_float(tensor.type.dtype) || tensor.type.dtype == dtype) continue;
    try {
      const bool masked = source.recipe ? require_range(*source.recipe, {dtype, tensor.type.shape},
                                                        tensor.name, NegativeOverflow::kAllowed)
                                        : require_range(*values(source.tensor), dtype, tensor.name,
                                                        NegativeOverflow::kAllowed);
      if (masked) {
        notes.emplace_back(
            NoteKind::kMinusInfinity,
            text("'{}' has negative values beyond the range of {}", tensor.name, name_of(dtype)));
      }
    } catch (const Error& error) {
      fail("--precision {} cannot convert this model: {}", name_of(precision), error.what());
    }
  }
}

Model with_precision(Model model, Precision precision) {
  const std::vector<Tensor> before = model.graph.tensors;
  model.graph = with_precision(std::move(model.graph), precision);
  for (auto& [id, values] : model.values)
    values = converted(values, model.graph.tensor(id).type.dtype);
  if (model.graph.tensors != before) {
    model.notes.push_back(
        text("--precision {} converted all floating-point inputs and weights to {}",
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
