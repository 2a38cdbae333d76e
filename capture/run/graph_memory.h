// A graph's storages on a device, each allocated at its first use and freed after its last.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "kernels/core/backend.h"
#include "kernels/core/device.h"

namespace firstdiff {

class GraphMemory {
 public:
  /// Fills the view with a source's values.
  using SourceLoader = std::function<void(const Source&, const View&)>;

  /// The graph must have passed validate() and check_layers().
  GraphMemory(const Graph& graph, Device& device, SourceLoader loader);

  [[nodiscard]] const Graph& graph() const { return graph_; }
  [[nodiscard]] Device& device() const { return device_; }

  /// Layers must be prepared and retired in order. This loads the sources that the layer needs,
  /// and marks the memory that it is to write, so that no stale value can pass for a result.
  Call prepare(int64_t layer);
  void retire(int64_t layer);

  /// Replaces prepare() and retire() for a layer whose outputs are unavailable. Allocates nothing.
  void pass_over(int64_t layer);

  /// Marks an output's values as unavailable. Every tensor in its storage is then unknown.
  void forget(TensorId output);
  [[nodiscard]] bool known(TensorId tensor) const;

  /// Marks a tensor as having values, and takes their combined digest if the caller has it.
  void set(TensorId tensor, std::optional<uint64_t> digest);

  /// Whether the tensor holds what an undefined output wrote, such as a workspace.
  [[nodiscard]] bool is_undefined(TensorId tensor) const;

  /// The combined digest of a prepared layer's input, computed once unless set() gave it. 0 if it
  /// is absent or undefined.
  uint64_t digest(TensorId tensor);

  /// Checks the guard zones on both sides of a tensor's storage, and refills them with the marker.
  /// Returns where they were written, such as "8 bytes past the end".
  std::optional<std::string> guard_damage(TensorId tensor);

  [[nodiscard]] View view(TensorId tensor) const;

 private:
  struct State {
    Buffer buffer;
    int64_t version = -1;
    int64_t last_use = -1;        ///< The last layer that uses the storage.
    std::set<int64_t> undefined;  ///< The versions that undefined outputs wrote.
    std::set<TensorId> unknown_outputs;
    std::map<int64_t, const Source*> sources;  ///< By version.
  };

  State& state_of(TensorId tensor) { return states_[graph_.tensor(tensor).storage]; }
  [[nodiscard]] std::byte* start_of(StorageId storage) const;
  void allocate(TensorId tensor);
  void advance(TensorId tensor, int64_t version);

  const Graph& graph_;
  Device& device_;
  SourceLoader loader_;
  std::vector<State> states_;
  std::vector<std::optional<uint64_t>> digests_;
};

}  // namespace firstdiff
