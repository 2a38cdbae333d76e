#include "formats/core/graph.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"

namespace firstdiff {
namespace {

bool in_range(int64_t id, size_t count) { return id >= 0 && std::cmp_less(id, count); }

void validate_framework_call(const Layer& layer, const FrameworkCall& call) {
  bool fits = in_range(call.own_inputs, layer.inputs.size() + 1) &&
              in_range(call.own_outputs, layer.outputs.size() + 1) &&
              call.results.size() == layer.outputs.size();
  for (size_t i = 0; fits && i < layer.inputs.size(); ++i)
    fits = std::cmp_less(i, call.own_inputs) || layer.inputs[i] != kNoTensor;
  for (size_t i = 0; fits && i < layer.outputs.size() && layer.op != kOpaque; ++i)
    fits = std::cmp_less(i, call.own_outputs) || layer.outputs[i].role == Role::kUndefined;
  if (!fits) fail("the PyTorch call of layer '{}' does not fit its operands", layer.name);
}

// Follows the version of each storage through the layers.
class StorageVersions {
 public:
  explicit StorageVersions(const Graph& graph) : graph_(graph), latest_(graph.storages.size(), -1) {
    for (const Source& source : graph.sources) {
      const Tensor& tensor = claim(source.tensor, "a source");
      if (!pending_.emplace(tensor.storage, tensor.version).second) {
        fail("source '{}' writes version {} of its storage, as another source does", tensor.name,
             tensor.version);
      }
    }
  }

  void read(TensorId id, const std::string& reader) {
    const Tensor& tensor = lookup(id, reader);
    if (advance(tensor.storage, tensor.version) != tensor.version) {
      fail("{} reads '{}' before it is written or after it is overwritten", reader, tensor.name);
    }
  }

  void write(TensorId id, const std::string& writer) {
    const Tensor& tensor = claim(id, writer);
    if (advance(tensor.storage, tensor.version - 1) != tensor.version - 1 ||
        pending_.contains({tensor.storage, tensor.version})) {
      fail("{} writes '{}' as version {} of its storage, which is out of order", writer,
           tensor.name, tensor.version);
    }
    latest_[static_cast<size_t>(tensor.storage)] = tensor.version;
  }

  [[nodiscard]] bool written(TensorId id) const { return written_.contains(id); }

 private:
  [[nodiscard]] const Tensor& lookup(TensorId id, const std::string& user) const {
    if (!in_range(id, graph_.tensors.size())) fail("{} names tensor {}, which is absent", user, id);
    return graph_.tensor(id);
  }

  const Tensor& claim(TensorId id, const std::string& writer) {
    const Tensor& tensor = lookup(id, writer);
    if (!written_.insert(id).second) fail("{} writes '{}' a second time", writer, tensor.name);
    return tensor;
  }

  // Applies the sources that lead up to `version`, and returns the version reached.
  int64_t advance(StorageId storage, int64_t version) {
    int64_t& latest = latest_[static_cast<size_t>(storage)];
    while (latest < version && pending_.erase({storage, latest + 1}) == 1) ++latest;
    return latest;
  }

  const Graph& graph_;
  std::vector<int64_t> latest_;
  std::set<std::pair<StorageId, int64_t>> pending_;
  std::set<TensorId> written_;
};

}  // namespace

std::optional<TensorId> Graph::find(const std::string& tensor_name) const {
  for (size_t id = 0; id < tensors.size(); ++id) {
    if (tensors[id].name == tensor_name) return static_cast<TensorId>(id);
  }
  return std::nullopt;
}

TensorId Graph::add_tensor(std::string tensor_name, TensorType type) {
  storages.push_back({.bytes = byte_count(type)});
  Shape strides = contiguous_strides(type.shape);
  tensors.push_back({.name = std::move(tensor_name),
                     .type = std::move(type),
                     .strides = std::move(strides),
                     .storage = std::ssize(storages) - 1});
  return std::ssize(tensors) - 1;
}

bool has_framework_calls(const Graph& graph) {
  return std::ranges::any_of(graph.layers,
                             [](const Layer& layer) { return layer.framework.has_value(); });
}

void validate_view(const Graph& graph, const Tensor& tensor) {
  const Shape& shape = tensor.type.shape;
  if (shape.size() > kMaxRank) {
    fail("tensor '{}' has {} dimensions; the limit is {}", tensor.name, shape.size(), kMaxRank);
  }
  if (tensor.strides.size() != shape.size()) {
    fail("tensor '{}' has {} dimensions but {} strides", tensor.name, shape.size(),
         tensor.strides.size());
  }
  if (!in_range(tensor.storage, graph.storages.size()) || tensor.version < 0) {
    fail("tensor '{}' views version {} of storage {}, which does not exist", tensor.name,
         tensor.version, tensor.storage);
  }
  const Storage& storage = graph.storage(tensor.storage);
  const int64_t size = size_of(tensor.type.dtype);
  if (storage.misalignment < 0 || storage.misalignment >= kAlignment ||
      storage.misalignment % size != 0) {
    fail("tensor '{}' has {}-byte elements in a storage at address {} modulo {}", tensor.name, size,
         storage.misalignment, kAlignment);
  }
  const int64_t capacity = storage.bytes / size;
  if (storage.bytes < 0 || storage.bytes > int64_t{1} << 60 || tensor.offset < 0 ||
      extent(shape, tensor.strides) > capacity - tensor.offset) {
    fail("tensor '{}' ({}, strides {}, offset {}) does not fit its storage of {} bytes",
         tensor.name, type_text(tensor.type), index_text(tensor.strides), tensor.offset,
         storage.bytes);
  }
}

void validate_operands(const Layer& layer) {
  if (layer.framework) validate_framework_call(layer, *layer.framework);
  if (layer.outputs.empty()) fail("layer '{}' has no output", layer.name);
}

void validate(const Graph& graph) {
  for (const Tensor& tensor : graph.tensors) validate_view(graph, tensor);
  StorageVersions versions(graph);
  for (const Layer& layer : graph.layers) {
    const std::string who = text("layer '{}'", layer.name);
    for (const TensorId input : layer.inputs) {
      if (input != kNoTensor) versions.read(input, who);
    }
    validate_operands(layer);
    for (const Output& output : layer.outputs) versions.write(output.tensor, who);
  }
  for (const TensorId output : graph.outputs) {
    if (!versions.written(output)) {
      fail("the model's output {} is neither a source nor a layer's output", output);
    }
  }
}

}  // namespace firstdiff
