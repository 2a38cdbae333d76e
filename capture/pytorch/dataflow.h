// Turning the memory that PyTorch's operators read and write into a graph's versioned storages.
//
// Memory also changes where no operator is seen, as through NumPy. So only digests decide whether
// an input is what the graph has put there; if it is not, it becomes a source.
#pragma once

#include <map>
#include <set>

#include "capture/pytorch/snapshot.h"

namespace firstdiff::pytorch {

/// Its arguments name storages by Python's numbers.
class Dataflow {
 public:
  explicit Dataflow(Graph& graph) : graph_(graph) {}

  /// Takes the memory that an operator is about to use, and forgets what has changed in it.
  /// Returns whether watched memory has, which is then the work of something that was not seen.
  [[nodiscard]] bool check(const Snapshot& before);
  /// Takes the memory that it wrote. What `before` did not show of it may have changed too.
  void update(const Snapshot& before, const Snapshot& after);

  /// Whether the graph gives each of the tensor's elements the value that it has.
  [[nodiscard]] bool covers(const Tensor& view) const;

  /// Adds a tensor that a source or a layer writes.
  TensorId write(const Tensor& view, Role role = Role::kValue);
  /// The tensor for a covered view, as its storage is now.
  TensorId read(const Tensor& view);
  [[nodiscard]] bool is_undefined(const Tensor& view) const;

  void end(int64_t storage);
  void forget_storages() { states_.clear(); }
  /// The latest writes that nothing has read, in storages that have not ended.
  [[nodiscard]] std::vector<TensorId> unread() const;

  /// `wanted`, made anonymous, and with a number if another tensor has that name.
  std::string new_name(const std::string& wanted);

 private:
  struct State {
    StorageId id = 0;
    int64_t version = -1;
    std::map<int64_t, uint64_t> digests;  ///< By chunk.
    std::map<int64_t, int64_t> covered;   ///< The ends of runs of bytes, by their starts.
    // These two are by offset, as a loop over rows makes as many views as operators.
    std::multimap<int64_t, Tensor> sparse;     ///< Covered views with gaps.
    std::multimap<int64_t, TensorId> tensors;  ///< Of this version.
    TensorId written = kNoTensor;              ///< The one of them that wrote it.
    bool undefined = false;
    bool unread = false;
  };

  State& state_for(const StoragePart& part);
  static void uncover(State& state, int64_t first, int64_t end);
  TensorId add(State& state, Tensor view);

  Graph& graph_;
  std::map<int64_t, State> states_;
  std::map<int64_t, int64_t> devices_;
  std::map<std::string, int64_t> names_;
};

/// The view with each axis of stride 0 cut to one element.
Tensor without_repeats(Tensor view);

}  // namespace firstdiff::pytorch
