// The run of one layer: its operands, its results, and the referee's finding on them.
#pragma once

#include <memory>
#include <vector>

#include "capture/run/graph_memory.h"
#include "capture/run/transfer.h"
#include "capture/worker/progress.h"

namespace firstdiff {

struct RunOptions {
  Tuning tuning;
  int64_t repeat = 1;    ///< How often each layer runs. A wrong one is repeated in any case.
  bool no_sync = false;  ///< Also run the layers back to back (back_to_back.h).
};

/// A sentence for each output of a prepared layer whose guard zones have been written.
std::vector<std::string> stray_writes(GraphMemory& memory, const Layer& layer);

class LayerRun {
 public:
  /// An output's values, as the layer left them.
  struct Result {
    int64_t output = 0;  ///< A position in Layer::outputs.
    TensorId tensor = kNoTensor;
    std::unique_ptr<Packed> values;
    std::vector<uint64_t> digests;
  };

  /// Prepares the layer's operands, and frees at the end those that no later layer needs.
  LayerRun(GraphMemory& memory, int64_t index, Progress& progress);
  LayerRun(const LayerRun&) = delete;
  LayerRun& operator=(const LayerRun&) = delete;
  ~LayerRun();

  [[nodiscard]] const Layer& layer() const { return *call_.layer; }
  [[nodiscard]] const Call& call() const { return call_; }
  /// The call with its inputs as they were before it ran. Valid only if inputs_known().
  [[nodiscard]] const Call& preserved() const { return preserved_; }
  [[nodiscard]] Device& device() const { return memory_.device(); }
  [[nodiscard]] const LayerRecord& record() const { return record_; }
  [[nodiscard]] bool ran() const { return record_.status == LayerStatus::kRan; }
  [[nodiscard]] bool inputs_known() const { return inputs_known_; }

  /// One per output that is not undefined. Empty unless the layer ran.
  [[nodiscard]] const std::vector<Result>& results() const { return results_; }

  // Exactly one of the next three functions is called for each layer.

  /// Runs the layer. Skips it if its inputs are unknown or the back end does not support it.
  void run(Backend& backend, const Tuning& tuning);
  /// Takes results that were computed elsewhere: one array per output, null if it is undefined.
  void load(Transfer& transfer, const std::vector<ArrayPtr>& outputs, const Launch& launch);
  void skip(LayerStatus status, std::string reason);

  /// Called before load() for a random layer. Runs it, so that judge() reports on the new numbers.
  void draw_afresh(Backend& backend, const Tuning& tuning);

  /// Calls the referee, if the layer ran.
  void judge();
  /// Replaces judge() with an earlier finding on the same output bits from the same inputs.
  void inherit(const Finding& finding) { record_.finding = finding; }

  /// After judge() or inherit() for a layer that run() ran: looks for damage around the outputs
  /// and for repeats that disagree.
  void examine(Backend& backend, const RunOptions& options);

  /// After examine(), for a layer with wrong elements: adds which changes make it right.
  void seek_remedies(Backend& backend, const Tuning& tuning);

  /// Overwrites an output, so that later layers continue from `values`.
  void replace(int64_t output, Transfer& transfer, const Array& values);
  void replace(int64_t output, const View& values);

 private:
  void collect();
  [[nodiscard]] std::vector<std::vector<uint64_t>> result_digests() const;
  void check_surroundings();
  /// Finds unwritten elements. The marker is a NaN, so where NaN is right this needs a second run.
  void check_markers(Backend& backend, const Tuning& tuning);
  void check_repeats(Backend& backend, const Tuning& tuning, int64_t runs);

  GraphMemory& memory_;
  int64_t index_;
  Progress& progress_;
  Backend* backend_ = nullptr;  ///< Null unless run() was called.
  bool inputs_known_;
  Call call_;
  std::vector<Buffer> copies_;
  Call preserved_;  ///< With copies of the inputs that the outputs overwrite.
  LayerRecord record_;
  std::optional<Finding> own_draw_;
  std::vector<Result> results_;
};

}  // namespace firstdiff
