#include "formats/import/onnx/early_values.h"

#include <algorithm>

#include "base/error.h"

namespace firstdiff {
namespace {

/// An input as small as a list of pads is a setting, for which arbitrary numbers make no sense.
bool is_setting(const Source& source, const TensorType& type) {
  return source.recipe && source.recipe->distribution != Distribution::kConstant &&
         type.shape.size() <= 1 && element_count(type.shape) <= 2 * int64_t{kMaxRank};
}

bool reads_floats(const Graph& graph, const Layer& layer) {
  return std::ranges::any_of(layer.inputs, [&](TensorId id) {
    return id != kNoTensor && is_float(graph.tensor(id).type.dtype);
  });
}

}  // namespace

void EarlyValues::follow_new_sources() {
  const Graph& graph = builder_.graph();
  for (; followed_sources_ < graph.sources.size(); ++followed_sources_) {
    const Source& source = graph.sources[followed_sources_];
    if (source.recipe) recipes_[source.tensor] = *source.recipe;
    if (source.kind != SourceKind::kInput) continue;
    from_data_.insert(source.tensor);
    if (is_setting(source, graph.tensor(source.tensor).type))
      settings_[source.tensor] = source.tensor;
  }
}

void EarlyValues::follow_last_layer() {
  follow_new_sources();
  const Graph& graph = builder_.graph();
  const Layer& layer = graph.layers.back();
  const bool from_data =
      layer.op == kOpaque || layer.op == "drawn" ||
      std::ranges::any_of(layer.inputs, [&](TensorId id) { return from_data_.contains(id); });
  const auto setting =
      std::ranges::find_if(layer.inputs, [&](TensorId id) { return settings_.contains(id); });
  for (const Output& output : layer.outputs) {
    producers_[output.tensor] = graph.layers.size() - 1;
    if (from_data) from_data_.insert(output.tensor);
    // A count or a choice that the model makes from floats is its own result, whatever went in.
    const bool decides =
        layer.op == "nonzero" ||
        (reads_floats(graph, layer) && !is_float(graph.tensor(output.tensor).type.dtype));
    if (setting != layer.inputs.end() && !decides)
      settings_[output.tensor] = settings_.at(*setting);
  }
}

ArrayPtr EarlyValues::given_by_a_run(TensorId id) const {
  if (!from_data_.contains(id)) return nullptr;
  const Tensor& tensor = builder_.graph().tensor(id);
  for (const auto* arrays : {&builder_.options().recorded, &builder_.options().corrections}) {
    const auto found = arrays->find(tensor.name);
    if (found != arrays->end() && found->second->type().shape == tensor.type.shape)
      return converted(found->second, tensor.type.dtype);
  }
  return nullptr;
}

ArrayPtr EarlyValues::known(TensorId id) {
  if (const auto found = evaluated_.find(id); found != evaluated_.end()) return found->second;
  if (producers_.contains(id)) return given_by_a_run(id);
  const auto recipe = recipes_.find(id);
  if (recipe == recipes_.end()) return builder_.values(id);
  return evaluated_[id] = builder_.ops().generate(builder_.graph().tensor(id).type, recipe->second);
}

std::set<size_t> EarlyValues::layers_needed_for(TensorId target, const std::string& need) {
  const Graph& graph = builder_.graph();
  const auto count = [&](TensorId id) {
    evaluated_elements_ += element_count(graph.tensor(id).type.shape);
    if (evaluated_elements_ <= kMostEvaluatedElements) return;
    fail(
        "{}. With '{}' ({}), more than {} elements would be computed at import, which is the limit",
        need, printable(graph.tensor(id).name), type_text(graph.tensor(id).type),
        kMostEvaluatedElements);
  };
  std::set<size_t> layers;
  std::set<TensorId> seen{kNoTensor};
  for (std::vector<TensorId> pending{target}; !pending.empty();) {
    const TensorId next = pending.back();
    pending.pop_back();
    if (!seen.insert(next).second || evaluated_.contains(next)) continue;
    if (recipes_.contains(next)) count(next);
    if (!producers_.contains(next) || given_by_a_run(next)) continue;
    if (!layers.insert(producers_.at(next)).second) continue;
    const Layer& layer = graph.layers[producers_.at(next)];
    for (const Output& output : layer.outputs) count(output.tensor);
    if (layer.op != "drawn") {
      for (const TensorId input : layer.inputs) {
        if (recipes_.contains(input)) generated_.insert(graph.tensor(input).name);
      }
    }
    pending.insert(pending.end(), layer.inputs.begin(), layer.inputs.end());
  }
  return layers;
}

ArrayPtr EarlyValues::evaluate(TensorId target, const std::string& need) {
  follow_new_sources();
  for (const size_t index : layers_needed_for(target, need)) {
    const Layer& layer = builder_.graph().layers[index];
    std::vector<ArrayPtr> inputs;
    inputs.reserve(layer.inputs.size());
    for (const TensorId input : layer.inputs) inputs.push_back(known(input));
    const std::vector<ArrayPtr> results = builder_.ops().evaluate(builder_.graph(), layer, inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      const TensorId output = layer.outputs.at(i).tensor;
      if (!given_by_a_run(output)) evaluated_[output] = results[i];
    }
  }
  return known(target);
}

void EarlyValues::assume(TensorId id, const ArrayPtr& values, bool count_only) {
  if (!from_data_.contains(id) || !producers_.contains(id)) return;
  const Tensor& tensor = builder_.graph().tensor(id);
  // The floats of a kernel that is not deterministic would never be confirmed.
  if (!count_only && is_float(tensor.type.dtype) && given_by_a_run(id)) return;
  builder_.assume({id, tensor.name, values, count_only});
}

ArrayPtr EarlyValues::values(TensorId id, const std::string& need) {
  follow_new_sources();
  const Graph& graph = builder_.graph();
  if (element_count(graph.tensor(id).type.shape) > kMostImportElements) {
    fail("{}, but '{}' ({}) has more than {} elements", need, printable(graph.tensor(id).name),
         type_text(graph.tensor(id).type), kMostImportElements);
  }
  if (const auto setting = settings_.find(id); setting != settings_.end() && !given_by_a_run(id)) {
    fail("{0}, but it depends on the generated input '{1}'; add --input {1}=FILE.npy", need,
         printable(graph.tensor(setting->second).name));
  }
  ArrayPtr values = evaluate(id, need);
  assume(id, values, false);
  return values;
}

int64_t EarlyValues::nonzero_count(TensorId id, const std::string& need) {
  const ArrayPtr values = evaluate(id, need);
  assume(id, values, true);
  return count_nonzero(*values);
}

}  // namespace firstdiff
