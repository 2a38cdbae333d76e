// One call of a PyTorch operator, from before it runs to the referee's finding. Its operands stay
// where PyTorch has them.
#pragma once

#include <deque>
#include <memory>

#include "capture/live/snapshot.h"
#include "kernels/core/backend.h"

namespace firstdiff::live {

/// Views name their storages by LiveStorage::number here.
class OperatorCall {
 public:
  /// Throws Unsupported if an operand is not all in memory.
  OperatorCall(const Begin& begin, Naming names, std::span<const LiveStorage> storages);

  /// For each input, whether its memory now differs from its copy. One without a copy never does.
  std::vector<bool> changed_inputs();

  /// Takes the results. A translation that the op's shape rule refuses gets a line in `notes`.
  void end(End end, std::span<const LiveStorage> storages, Notes& notes);

  /// Digests and samples the results, along with what else the summaries have been asked for.
  void summarize_results();

  /// Without `cpu_may_help`, a GPU that lacks the memory leaves the layer unjudged.
  void judge_translated(bool cpu_may_help, Notes& notes);
  /// Python computes the right results at the channel's other end.
  void judge_opaque(Channel& channel);
  /// After either of those. With `had_other_writer`, an input changed while the operator ran.
  void conclude(bool had_other_writer = false);

  [[nodiscard]] int64_t gpu() const { return std::max(before.gpu(), after.gpu()); }

  Naming naming;
  std::vector<Tensor> inputs;
  /// Its tensors have no ids. Until end() it is opaque, and its inputs are `inputs`. Afterwards
  /// `own_inputs` come before those.
  Layer layer;
  LayerRecord record;
  std::vector<TranslatedOperand> own_inputs;
  std::vector<OutputView> outputs;
  std::vector<PlacedView> placed_inputs;  ///< For all of the layer's, as they were before the call.
  Snapshot before;
  Snapshot after;
  Summaries summaries_before;
  Summaries summaries_after;

 private:
  struct CallOnDevice {
    Call call;
    std::vector<Buffer> copies;
  };

  PlacedView place(const TranslatedOperand& operand);
  Device& best_device();
  CallOnDevice on_device(Device& device);
  void find_nonfinite(Device& device, const Call& call);
  [[nodiscard]] bool operands_have_changed() const;
  void check_surroundings();

  std::vector<OutputView> results_;  ///< As PyTorch returned them.
  std::deque<uint64_t> constants_;
};

}  // namespace firstdiff::live
