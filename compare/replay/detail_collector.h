// Gathers each layer's view while its values are at hand, and chooses the layers to detail.
#pragma once

#include <map>

#include "capture/run/layer_run.h"
#include "compare/replay/output_pair.h"

namespace firstdiff {

/// One side of a layer, with its inputs and outputs on a device.
struct LoadedSide {
  Device* device = nullptr;
  Call call;
  Method method = Method::kUnknown;
};

/// Empty unless the layer ran on known inputs.
std::optional<LoadedSide> loaded_side(const LayerRun& layer);

class DetailCollector {
 public:
  /// The row must have its verdict. `pairs` has what is known of its outputs' values.
  const LayerView& take(int64_t index, const LayerReport& row, const std::vector<OutputPair>& pairs,
                        const std::optional<LoadedSide>& capture,
                        const std::optional<LoadedSide>& replay);

  /// Takes a layer that has been judged and has no other side.
  void take_alone(int64_t index, const LayerRun& layer);

  void attach(Report& report);

 private:
  bool admit(int64_t index, const LayerReport& row, const LayerView& view);

  std::map<int64_t, LayerView> views_;
  int64_t failing_ = 0;
  bool seen_bit_difference_ = false;
  std::multimap<double, int64_t> others_;  ///< The detailed layers that do not fail, by interest.
};

}  // namespace firstdiff
