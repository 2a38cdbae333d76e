// The first decision that changes in a replay whose differences flow through the whole model.
#pragma once

#include "capture/run/layer_run.h"
#include "compare/align/run.h"
#include "compare/replay/output_pair.h"

namespace firstdiff {

class ReplayedDecisions {
 public:
  explicit ReplayedDecisions(const Bundle& bundle) : bundle_(bundle) {}

  /// Takes each layer after it has run, until one has been found.
  void take(int64_t index, const LayerRun& layer, const std::vector<OutputPair>& pairs);
  /// Whether take() could find one in the layer.
  [[nodiscard]] bool may_find(const Layer& layer) const;

  /// The report must have its layers' verdicts.
  [[nodiscard]] std::optional<ChangedDecision> first(const Report& report) const;

 private:
  enum class Reach : uint8_t { kNothing, kResult, kNextStep };

  void find_reaches();
  void pass_reach_back(const align::Run& run, int64_t layer);

  const Bundle& bundle_;
  std::optional<align::Runs> runs_;  ///< Both are the bundle's. They are made when first needed.
  std::vector<Reach> reaches_;       ///< By write.
  std::optional<ChangedDecision> first_;
};

}  // namespace firstdiff
