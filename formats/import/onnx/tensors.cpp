#include "formats/import/onnx/tensors.h"

#include <algorithm>

#include "base/error.h"

namespace firstdiff {

OnnxTensors::OnnxTensors(const OnnxFile& file, ModelBuilder& builder) : builder_(builder) {
  collect_names(file.nodes);
  for (const OnnxNode& node : file.nodes)
    outermost_.insert(node.outputs.begin(), node.outputs.end());
  used_.erase("");
  outermost_.erase("");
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

std::string OnnxTensors::alias(const std::string& name, const std::string& wanted) {
  std::string claimed = claim(wanted);
  if (is_used(name)) used_.insert(claimed);
  return claimed;
}

bool OnnxTensors::has_tensor(const std::string& name) const {
  return constants_.contains(name) || builder_.find(name).has_value();
}

bool OnnxTensors::is_defined(const std::string& name) const {
  return has_tensor(name) || is_unknown(name);
}

void OnnxTensors::require_new(const std::string& name) const {
  if (is_defined(name)) fail("the model defines the tensor '{}' twice", printable(name));
}

void OnnxTensors::define_constant(const std::string& name, ArrayPtr values) {
  require_new(name);
  if (values) {
    constants_[name] = std::move(values);
  } else {
    unknown_.insert(name);
  }
}

TensorId OnnxTensors::add_constant(const std::string& name, ArrayPtr values) {
  return builder_.add_synthetic(claim(name), std::move(values));
}

TensorId OnnxTensors::add_weight(const std::string& name, ArrayPtr values) {
  return builder_.add_source(claim(name), SourceKind::kWeight, std::move(values));
}

void OnnxTensors::add_layer(Layer layer, const std::vector<std::string>& outputs) {
  for (const std::string& name : outputs) require_new(name);
  builder_.add_layer(std::move(layer), outputs);
  early_values_.follow_last_layer();
}

void OnnxTensors::add_opaque_layer(Layer layer, const std::vector<std::string>& outputs) {
  // A layer with an output that is missing is skipped, and so are the values of its others.
  const std::map<std::string, ArrayPtr>& recorded = builder_.options().recorded;
  const bool whole = std::ranges::all_of(outputs, [&](const std::string& name) {
    return recorded.contains(name) && recorded.at(name)->type().shape.size() <= kMaxRank;
  });
  std::vector<std::string> names;
  std::vector<OutputType> types;
  for (const std::string& name : outputs) {
    names.push_back(whole || !recorded.contains(name) ? name : claim(name));
    types.push_back({whole ? recorded.at(name)->type() : TensorType{DType::kUInt8, {0}}});
    if (!whole) unknown_.insert(name);
  }
  builder_.add_layer(std::move(layer), names, types);
  early_values_.follow_last_layer();
}

std::optional<Shape> OnnxTensors::recorded_shape(const std::string& name) const {
  const auto found = builder_.options().recorded.find(name);
  if (found == builder_.options().recorded.end()) return std::nullopt;
  return found->second->type().shape;
}

ArrayPtr OnnxTensors::recorded_draws(const std::string& output, const TensorType& type) const {
  if (recorded_shape(output) != type.shape) return nullptr;
  return converted(builder_.options().recorded.at(output), type.dtype);
}

uint64_t OnnxTensors::seed_of(const std::string& name) const {
  return tensor_seed(builder_.options().seed.value_or(0), name);
}

TensorId OnnxTensors::add_draws(const std::string& output, ArrayPtr own) {
  ArrayPtr recorded = recorded_draws(output, own->type());
  return add_constant(output + "_draws", std::move(recorded ? recorded : own));
}

TensorId OnnxTensors::add_draws(const std::string& output, const TensorType& type, Recipe own) {
  if (ArrayPtr recorded = recorded_draws(output, type))
    return add_constant(output + "_draws", std::move(recorded));
  own.seed = seed_of(output);
  return builder_.add_source(claim(output + "_draws"), SourceKind::kWeight, type, own);
}

std::vector<double> OnnxTensors::random_fractions(const std::string& name, const Shape& shape) {
  const TensorType type{DType::kFloat64, shape};
  count_computed(type, name);
  return read_values(*builder_.ops().generate(type, {Distribution::kUniform, 0, 1, seed_of(name)}));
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

ArrayPtr OnnxTensors::evaluate(const std::string& name, const std::string& need) {
  const auto constant = constants_.find(name);
  return constant == constants_.end() ? early_values_.values(id(name), need) : constant->second;
}

int64_t OnnxTensors::nonzero_count(const std::string& name, const std::string& need) {
  return early_values_.nonzero_count(id(name), need);
}

std::string claim_name(const std::string& wanted, std::set<std::string>& taken) {
  std::string name = wanted;
  for (int64_t number = 2; !taken.insert(name).second; ++number) {
    name = text("{}_{}", wanted, number);
  }
  return name;
}

}  // namespace firstdiff
