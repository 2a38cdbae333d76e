// Turning the memory that PyTorch's operators read and write into a graph's versioned storages.
//
// Memory can also change without an operator, for example through NumPy. So digests decide whether
// an input still holds what the graph wrote. If it does not, it becomes a source.
#pragma once

#include <map>

#include "capture/live/snapshot.h"

namespace firstdiff::live {

/// The arguments of its methods identify storages by the numbers that Python gave them.
class Dataflow {
 public:
  explicit Dataflow(Graph& graph) : graph_(graph) {}

  /// Takes the memory that an operator is about to use, and forgets the parts that have changed.
  /// Returns whether watched memory changed, which means that something unrecorded wrote to it.
  [[nodiscard]] bool check(const Snapshot& before);
  /// Takes the memory that the operator wrote. Parts that `before` lacks count as changed.
  void update(const Snapshot& before, const Snapshot& after);

  /// Whether the graph accounts for the current value of every element of the view.
  [[nodiscard]] bool covers(const Tensor& view) const;

  TensorId write(const Tensor& view);
  /// As write(), for a layer's output.
  TensorId write_output(const Tensor& view, Role role);
  /// The last output that gave the storage values, or kNoTensor.
  [[nodiscard]] TensorId latest_output(int64_t storage) const;
  /// The tensor for a covered view, as its storage is now.
  TensorId read(const Tensor& view);
  /// The tensor that read() would return if nothing has changed, or kNoTensor if it would be new.
  [[nodiscard]] TensorId find(const Tensor& view) const;
  [[nodiscard]] bool is_undefined(const Tensor& view) const;

  /// Forgets a storage that was freed, and returns its id in the graph if it has one.
  std::optional<StorageId> end(int64_t storage);

  /// Returns `wanted` in anonymous form, with a number added if another tensor has that name.
  std::string new_name(const std::string& wanted);

 private:
  struct State {
    StorageId id = 0;
    int64_t version = -1;
    std::map<int64_t, uint64_t> digests;  ///< By chunk.
    std::map<int64_t, int64_t> covered;   ///< Maps the start of each byte range to its end.
    // The next two are indexed by offset, because a loop over rows makes a view for each operator.
    std::multimap<int64_t, Tensor> sparse;     ///< Covered views with gaps.
    std::multimap<int64_t, TensorId> tensors;  ///< The views of this version.
    TensorId written = kNoTensor;              ///< The view that wrote this version.
    TensorId output = kNoTensor;
    bool undefined = false;
  };

  State& state_for(const LiveStorage& storage);
  static void uncover(State& state, int64_t first, int64_t end);
  TensorId add(State& state, Tensor view);

  Graph& graph_;
  std::map<int64_t, State> states_;
  std::map<int64_t, int64_t> devices_;
  std::map<std::string, int64_t> names_;
};

/// Whether the view's elements fill one stretch of memory.
bool has_no_gaps(const Tensor& view);

/// The view with each axis of stride 0 cut to one element.
Tensor without_repeats(Tensor view);

}  // namespace firstdiff::live
