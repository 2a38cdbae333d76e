// A layer's outputs on both sides. Where they differ, the captured values are put on the device.
#pragma once

#include <deque>
#include <future>

#include "capture/run/layer_run.h"
#include "compare/replay/output_pair.h"

namespace firstdiff {

class OutputComparison {
 public:
  OutputComparison(const Bundle& bundle, const LayerRun& layer, Transfer& transfer);

  /// Loads on another thread, which starts no kernel, so the referee may work meanwhile.
  void start_loading();

  /// Waits for the loading, which reads the layer's outputs. Call it before the layer runs again.
  void finish_loading();

  /// Finishes the loading and finds the differences. Call it before any of the functions below.
  void measure();

  [[nodiscard]] const std::vector<OutputPair>& pairs() const { return pairs_; }

  /// The call with the captured outputs in place of the replay's; empty if some are not at hand.
  [[nodiscard]] std::optional<Call> as_captured(Call call) const;

  /// Makes later layers continue from the captured values. Returns whether any differed.
  bool substitute(LayerRun& layer) const;

 private:
  /// An output that differs, and that the bundle holds.
  struct Captured {
    size_t pair = 0;
    std::string name;
    const Packed* replayed = nullptr;
    Buffer buffer;
    View values;
  };

  void load();

  Transfer& transfer_;
  std::deque<BundleValues> open_;
  std::vector<OutputPair> pairs_;
  std::vector<Captured> captured_;
  std::future<void> loading_;  ///< Last, so that it is waited for before the rest is destroyed.
};

}  // namespace firstdiff
