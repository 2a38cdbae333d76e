#include "capture/cut/slice.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "capture/run/bundle_sources.h"

namespace firstdiff {
namespace {

/// An undefined output up to this size is a random seed that nothing drew from, and zeros stand for
/// it. A larger one is a workspace, which only its layer can make.
constexpr int64_t kLargestUnusedSeed = 16;

struct Write {
  TensorId tensor = kNoTensor;
  const Source* source = nullptr;  ///< Null for a layer's output.
  int64_t layer = -1;
  bool unused_seed = false;
  bool from_private = false;
};

class Slicer {
 public:
  explicit Slicer(const Graph& graph) : graph_(graph), writes_(graph.storages.size()) {
    std::vector<bool> private_storage(graph.storages.size());
    for (const Source& source : graph.sources) {
      note({source.tensor, &source});
      if (is_private(source)) private_storage[graph.tensor(source.tensor).storage] = true;
    }
    for (int64_t index = 0; const Layer& layer : graph.layers) {
      const bool from_private = std::ranges::any_of(layer.inputs, [&](auto id) {
        return id != kNoTensor && private_storage[graph.tensor(id).storage];
      });
      for (const auto& [id, role] : layer.outputs) {
        const bool seed =
            role == Role::kUndefined && byte_count(graph.tensor(id).type) <= kLargestUnusedSeed;
        note({id, nullptr, index, seed, from_private});
        if (from_private) private_storage[graph.tensor(id).storage] = true;
      }
      ++index;
    }
  }

  Slice run(const std::vector<int64_t>& layers, const HasValues& has_values) {
    kept_.insert(layers.begin(), layers.end());
    // keep_operands() adds only earlier layers, so this backward walk reaches them too.
    for (auto layer = kept_.end(); layer != kept_.begin();)
      keep_operands(graph_.layers.at(*--layer), has_values);
    slice_.graph.name = graph_.name;
    for (const auto& [storage, versions] : needed_) add_storage(storage, versions);
    for (const int64_t index : kept_) add_layer(index);
    for (const auto& [id, role] : slice_.graph.layers.back().outputs) {
      if (role != Role::kUndefined) slice_.graph.outputs.push_back(id);
    }
    return std::move(slice_);
  }

 private:
  void note(const Write& write) {
    const Tensor& tensor = graph_.tensor(write.tensor);
    writes_[tensor.storage][tensor.version] = write;
  }

  /// The versions that a view's values come from, back to the latest that wrote the whole view.
  [[nodiscard]] std::vector<int64_t> versions_seen_by(const Tensor& view) const {
    const auto [first, end] = byte_range(view);
    std::vector<int64_t> versions;
    for (int64_t version = view.version; version >= 0; --version) {
      const Tensor& written = graph_.tensor(writes_[view.storage].at(version).tensor);
      const auto [from, to] = byte_range(written);
      if (from >= end || to <= first) continue;
      versions.push_back(version);
      const bool same =
          written.type == view.type && written.strides == view.strides && from == first;
      if (same || (byte_count(written.type) == to - from && from <= first && to >= end)) break;
    }
    if (versions.empty()) versions.push_back(view.version);
    return versions;
  }

  void keep_operands(const Layer& layer, const HasValues& has_values) {
    for (const Output& output : layer.outputs)
      needed_[graph_.tensor(output.tensor).storage].insert(graph_.tensor(output.tensor).version);
    for (const TensorId id : layer.inputs) {
      if (id == kNoTensor) continue;
      const Tensor& view = graph_.tensor(id);
      for (const int64_t version : versions_seen_by(view)) {
        needed_[view.storage].insert(version);
        const Write& write = writes_[view.storage].at(version);
        if (write.source == nullptr && !write.unused_seed && !has_values(write.tensor))
          kept_.insert(write.layer);
      }
    }
  }

  void add_storage(StorageId storage, const std::set<int64_t>& versions) {
    storages_[storage] = std::ssize(slice_.graph.storages);
    Storage& added = slice_.graph.storages.emplace_back(graph_.storage(storage));
    added.device = devices_.try_emplace(added.device, std::ssize(devices_)).first->second;
    for (const int64_t version : versions) {
      const Write& write = writes_[storage].at(version);
      if (kept_.contains(write.layer)) continue;
      Source source =
          write.source != nullptr ? *write.source : Source{.synthetic = !write.from_private};
      if (write.unused_seed) source = {.recipe = Recipe{}};
      source.tensor = add_tensor(write.tensor);
      slice_.graph.sources.push_back(source);
    }
  }

  TensorId add_tensor(TensorId id) {
    if (id == kNoTensor) return id;
    const auto [found, is_new] = tensors_.try_emplace(id, std::ssize(slice_.origins));
    if (!is_new) return found->second;
    Tensor& tensor = slice_.graph.tensors.emplace_back(graph_.tensor(id));
    const std::set<int64_t>& versions = needed_.at(tensor.storage);
    tensor.version = std::distance(versions.begin(), versions.upper_bound(tensor.version)) - 1;
    tensor.storage = storages_.at(tensor.storage);
    slice_.origins.push_back(id);
    return found->second;
  }

  void add_layer(int64_t index) {
    Layer layer = graph_.layers[index];
    for (TensorId& id : layer.inputs) id = add_tensor(id);
    for (Output& output : layer.outputs) output.tensor = add_tensor(output.tensor);
    slice_.graph.layers.push_back(std::move(layer));
    slice_.layers.push_back(index);
  }

  const Graph& graph_;
  std::vector<std::map<int64_t, Write>> writes_;  ///< By storage and version.
  std::set<int64_t> kept_;
  std::map<StorageId, std::set<int64_t>> needed_;  ///< The versions that the slice needs.
  std::map<StorageId, StorageId> storages_;
  std::map<int64_t, int64_t> devices_;
  std::map<TensorId, TensorId> tensors_;
  Slice slice_;
};

std::vector<int64_t> numbers_below(size_t count) {
  std::vector<int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace

Slice whole_slice(const Graph& graph) {
  return {graph, numbers_below(graph.tensors.size()), numbers_below(graph.layers.size())};
}

Slice slice_of(const Graph& graph, const std::vector<int64_t>& layers,
               const HasValues& has_values) {
  return Slicer(graph).run(layers, has_values);
}

Slice slice_of(const Bundle& bundle, const std::vector<int64_t>& layers) {
  return slice_of(bundle.recording().graph, layers,
                  [&](TensorId output) { return bundle.values(output) != nullptr; });
}

Model model_of(const Bundle& bundle, const Slice& slice) {
  Model model{slice.graph};
  for (Source& source : model.graph.sources) {
    if (source.recipe) continue;
    model.values[source.tensor] = source_values(bundle, slice.origins[source.tensor]);
    source.left_out = false;
  }
  return model;
}

}  // namespace firstdiff
