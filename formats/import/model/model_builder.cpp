#include "formats/import/model/model_builder.h"

#include <algorithm>
#include <utility>

#include "base/enum_names.h"
#include "base/error.h"
#include "base/suggest.h"
#include "base/utf8.h"
#include "formats/core/overflow.h"

namespace firstdiff {
namespace {

// SplitMix64's finaliser.
uint64_t scramble_seed(uint64_t x) {
  x = (x ^ x >> 30U) * 0xBF58476D1CE4E5B9U;
  x = (x ^ x >> 27U) * 0x94D049BB133111EBU;
  return x ^ x >> 31U;
}

void check_typed_names(std::string_view flag, const std::vector<std::string>& typed,
                       const std::vector<std::string>& known) {
  for (const std::string& name : typed) {
    if (std::ranges::find(known, name) == known.end()) {
      fail("{}: the model has no input '{}'; {}", flag, printable(name), suggest(name, known));
    }
  }
}

}  // namespace

uint64_t tensor_seed(uint64_t model_seed, std::string_view name) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15U;
  uint64_t seed = scramble_seed(model_seed + kGoldenRatio);
  for (const char c : name) seed = scramble_seed(seed + kGoldenRatio + static_cast<uint8_t>(c));
  return seed >> 11U;  // 53 bits survive any JSON reader.
}

ModelBuilder::ModelBuilder(const std::filesystem::path& path, const ModelOptions& options,
                           const OpCatalog& ops)
    : options_(options), ops_(ops) {
  model_.graph.name = valid_utf8(path.stem().string());
}

std::optional<TensorId> ModelBuilder::find(const std::string& name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<std::string> ModelBuilder::tensor_names() const { return keys_of(tensors_); }

ArrayPtr ModelBuilder::values(TensorId id) const {
  const auto found = model_.values.find(id);
  return found == model_.values.end() ? nullptr : found->second;
}

void ModelBuilder::check_option_names(const std::vector<std::string>& sources,
                                      const std::vector<std::string>& resizable) const {
  check_typed_names("--input", keys_of(options_.inputs), sources);
  check_typed_names("--shape", keys_of(options_.shapes), resizable);
}

ArrayPtr ModelBuilder::given_values(const std::string& name, DType dtype) {
  const auto given = options_.inputs.find(name);
  const bool typed = given != options_.inputs.end();
  if (!typed && !options_.recorded.contains(name)) return nullptr;
  ArrayPtr array =
      typed ? open(given->second, name, UnnamedArray::kAccepted) : options_.recorded.at(name);
  if (const auto shape = given_shape(name); shape && *shape != array->type().shape) {
    fail("--shape gives '{}' the shape {}, but its --input file has {}", name, shape_text(*shape),
         shape_text(array->type().shape));
  }
  return as_dtype(std::move(array), dtype, name);
}

std::optional<Shape> ModelBuilder::given_shape(const std::string& name) const {
  const auto given = options_.shapes.find(name);
  return given == options_.shapes.end() ? std::nullopt : std::optional(given->second);
}

ArrayPtr ModelBuilder::open(const std::filesystem::path& path, const std::string& key,
                            UnnamedArray unnamed) {
  return files_.open(path, key, unnamed);
}

ArrayPtr ModelBuilder::as_dtype(ArrayPtr array, DType dtype, const std::string& name) {
  const DType from = array->type().dtype;
  if (from == dtype) return array;
  if (!(is_float(from) && is_float(dtype)) && !fits_exactly(*array, dtype)) {
    fail("'{}' must be {}, but its file holds {} values that would change in the conversion",
         printable(name), name_of(dtype), name_of(from));
  }
  require_range(*array, dtype, name);
  note(text("'{}' was converted from its file's {} to {}", name, name_of(from), name_of(dtype)));
  return converted(std::move(array), dtype);
}

TensorId ModelBuilder::add_tensor(const std::string& name, TensorType type) {
  if (name.empty()) fail("a tensor of the model has an empty name");
  if (tensors_.contains(name)) fail("the model defines the tensor '{}' twice", printable(name));
  if (type.shape.size() > kMaxRank) {
    fail("'{}' has {} dimensions; the limit is {}", printable(name), type.shape.size(), kMaxRank);
  }
  return tensors_[name] = model_.graph.add_tensor(name, std::move(type));
}

TensorId ModelBuilder::add_source(const std::string& name, SourceKind kind, ArrayPtr values) {
  const TensorId id = add_tensor(name, values->type());
  model_.graph.sources.push_back({.tensor = id, .kind = kind});
  model_.values[id] = std::move(values);
  return id;
}

TensorId ModelBuilder::add_synthetic(const std::string& name, ArrayPtr values) {
  const TensorId id = add_source(name, SourceKind::kWeight, std::move(values));
  model_.graph.sources.back().synthetic = true;
  return id;
}

TensorId ModelBuilder::add_source(const std::string& name, SourceKind kind, TensorType type,
                                  Recipe recipe) {
  const TensorId id = add_tensor(name, std::move(type));
  model_.graph.sources.push_back({.tensor = id, .kind = kind, .recipe = recipe});
  return id;
}

void ModelBuilder::add_layer(Layer layer, std::vector<std::string> names) {
  while (!layer.inputs.empty() && layer.inputs.back() == kNoTensor) layer.inputs.pop_back();
  const std::vector<OutputType> results = ops_.infer(model_.graph, layer);
  if (names.empty()) {
    for (size_t i = 0; i < results.size(); ++i) {
      names.push_back(layer.name + "_out" + (i == 0 ? "" : std::to_string(i)));
    }
  }
  if (names.size() != results.size()) {
    fail("layer '{}' names {}, but {} gives {} here", printable(layer.name),
         count_text(std::ssize(names), "output"), layer.op, results.size());
  }
  add_layer(std::move(layer), names, results);
}

void ModelBuilder::add_layer(Layer layer, const std::vector<std::string>& names,
                             const std::vector<OutputType>& types) {
  if (!layer_names_.insert(layer.name).second) {
    fail("the model has two layers named '{}'", printable(layer.name));
  }
  for (size_t i = 0; i < names.size(); ++i) {
    layer.outputs.push_back({add_tensor(names[i], types[i].type), types[i].role});
  }
  model_.graph.layers.push_back(std::move(layer));
}

void ModelBuilder::add_output(TensorId id) {
  if (outputs_.insert(id).second) model_.graph.outputs.push_back(id);
}

// Each tensor has a storage of its own, with the same number.
void ModelBuilder::drop_unread_files() {
  Graph& graph = model_.graph;
  std::set<TensorId> unread;
  for (const auto& [id, values] : model_.values) {
    if (source_files_.contains(values)) unread.insert(id);
  }
  for (const Layer& layer : graph.layers) {
    for (const TensorId input : layer.inputs) unread.erase(input);
  }
  if (unread.empty()) return;
  std::erase_if(graph.sources,
                [&](const Source& source) { return unread.contains(source.tensor); });
  std::erase_if(graph.outputs, [&](TensorId id) { return unread.contains(id); });
  const std::vector<Tensor> tensors = std::exchange(graph.tensors, {});
  graph.storages.clear();
  std::map<TensorId, TensorId> renumbered{{kNoTensor, kNoTensor}};
  for (TensorId id = 0; id < std::ssize(tensors); ++id) {
    if (unread.contains(id)) {
      note(text("'{}' was left out, since no layer reads it", tensors[id].name));
    } else {
      renumbered[id] = graph.add_tensor(tensors[id].name, tensors[id].type);
    }
  }
  for (Source& source : graph.sources) source.tensor = renumbered.at(source.tensor);
  for (TensorId& output : graph.outputs) output = renumbered.at(output);
  for (Assumption& each : model_.assumptions) each.tensor = renumbered.at(each.tensor);
  for (Layer& layer : graph.layers) {
    for (TensorId& input : layer.inputs) input = renumbered.at(input);
    for (Output& output : layer.outputs) output.tensor = renumbered.at(output.tensor);
  }
  for (const auto& [id, values] : std::exchange(model_.values, {})) {
    if (!unread.contains(id)) model_.values[renumbered.at(id)] = values;
  }
}

Model ModelBuilder::finish() {
  if (graph().layers.empty()) fail("the model has no layers, so there is nothing to run");
  drop_unread_files();
  std::set<std::filesystem::path> files;
  for (const auto& origin : source_files_) files.insert(origin.second);
  model_.files.assign(files.begin(), files.end());
  validate(graph());
  return std::move(model_);
}

void require_shape(const Array& array, const Shape& shape, const std::string& name) {
  if (array.type().shape != shape) {
    fail("'{}' must have the shape {}, but its file has {}", printable(name), shape_text(shape),
         shape_text(array.type().shape));
  }
}

}  // namespace firstdiff
