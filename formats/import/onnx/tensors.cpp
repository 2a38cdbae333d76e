#include "formats/import/onnx/tensors.h"

#include "base/error.h"

namespace firstdiff {

OnnxTensors::OnnxTensors(const OnnxFile& file, ModelBuilder& builder) : builder_(builder) {
  collect_names(file.nodes);
  used_.erase("");
  for (const OnnxValue& output : file.outputs) used_.insert(output.name);
  for (const OnnxValue& input : file.inputs) taken_.insert(input.name);
  for (const auto& initializer : file.initializers) taken_.insert(initializer.first);
}

void OnnxTensors::collect_names(const std::vector<OnnxNode>& nodes) {
  for (const OnnxNode& node : nodes) {
    used_.insert(node.inputs.begin(), node.inputs.end());
    taken_.insert(node.outputs.begin(), node.outputs.end());
    for (const OnnxBranch& branch : node.branches) {
      used_.insert(branch.outputs.begin(), branch.outputs.end());
      collect_names(branch.nodes);
    }
  }
}

bool OnnxTensors::is_defined(const std::string& name) const {
  return constants_.contains(name) || builder_.find(name).has_value();
}

void OnnxTensors::define_constant(const std::string& name, ArrayPtr values) {
  if (is_defined(name)) fail("the model defines the tensor '{}' twice", printable(name));
  constants_[name] = std::move(values);
}

TensorId OnnxTensors::add_constant(const std::string& name, ArrayPtr values) {
  return builder_.add_source(claim(name), SourceKind::kWeight, std::move(values));
}

void OnnxTensors::add_layer(Layer layer, const std::vector<std::string>& outputs) {
  for (const std::string& name : outputs) {
    if (is_defined(name)) fail("the model defines the tensor '{}' twice", printable(name));
  }
  builder_.add_layer(std::move(layer), outputs);
  const std::vector<Layer>& layers = builder_.graph().layers;
  for (const Output& output : layers.back().outputs) producers_[output.tensor] = layers.size() - 1;
}

void OnnxTensors::count_computed(const TensorType& type, const std::string& layer) {
  computed_elements_ += element_count(type.shape);
  if (computed_elements_ > kMostImportElementsInAll) {
    fail("with node '{}' ({}), {} elements would be computed at import; the limit is {}",
         printable(layer), type_text(type), computed_elements_, kMostImportElementsInAll);
  }
}

TensorId OnnxTensors::id(const std::string& name) {
  if (const auto found = builder_.find(name)) return *found;
  return builder_.add_source(name, SourceKind::kWeight, constants_.at(name));
}

TensorType OnnxTensors::type(const std::string& name) const {
  if (const auto found = builder_.find(name)) return builder_.graph().tensor(*found).type;
  return constants_.at(name)->type();
}

ArrayPtr OnnxTensors::known(TensorId id) const {
  const auto found = evaluated_.find(id);
  return found == evaluated_.end() ? builder_.values(id) : found->second;
}

std::set<size_t> OnnxTensors::layers_needed_for(TensorId target, const std::string& need) const {
  std::set<size_t> layers;
  for (std::vector<TensorId> pending{target}; !pending.empty();) {
    const TensorId next = pending.back();
    pending.pop_back();
    if (next == kNoTensor) continue;
    const Tensor& tensor = builder_.graph().tensor(next);
    if (element_count(tensor.type.shape) > kMostImportElements) {
      fail("{}, but it depends on the values of '{}' ({}), which is too large to compute then",
           need, printable(tensor.name), type_text(tensor.type));
    }
    if (known(next)) continue;
    const auto producer = producers_.find(next);
    if (producer == producers_.end()) {
      fail("{0}, but it depends on the generated input '{1}'; add --input {1}=FILE.npy", need,
           printable(tensor.name));
    }
    if (layers.insert(producer->second).second) {
      const std::vector<TensorId>& inputs = builder_.graph().layers[producer->second].inputs;
      pending.insert(pending.end(), inputs.begin(), inputs.end());
    }
  }
  return layers;
}

ArrayPtr OnnxTensors::evaluate(const std::string& name, const std::string& need) {
  if (const auto constant = constants_.find(name); constant != constants_.end()) {
    return constant->second;
  }
  const TensorId target = id(name);
  for (const size_t index : layers_needed_for(target, need)) {
    const Layer& layer = builder_.graph().layers[index];
    for (const Output& output : layer.outputs) {
      count_computed(builder_.graph().tensor(output.tensor).type, layer.name);
    }
    std::vector<ArrayPtr> inputs;
    inputs.reserve(layer.inputs.size());
    for (const TensorId input : layer.inputs) inputs.push_back(known(input));
    const std::vector<ArrayPtr> results = builder_.ops().evaluate(builder_.graph(), layer, inputs);
    for (size_t i = 0; i < results.size(); ++i) evaluated_[layer.outputs.at(i).tensor] = results[i];
  }
  return known(target);
}

std::string claim_name(const std::string& wanted, std::set<std::string>& taken) {
  std::string name = wanted;
  for (int64_t number = 2; !taken.insert(name).second; ++number) {
    name = text("{}_{}", wanted, number);
  }
  return name;
}

}  // namespace firstdiff
