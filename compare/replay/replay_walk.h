// Running a bundle's layers in order. Outputs that cannot be computed here come from the bundle.
#pragma once

#include <functional>

#include "capture/run/layer_run.h"

namespace firstdiff {

struct ReplayWalk {
  const Bundle& bundle;
  const Graph& graph;  ///< The bundle's, perhaps in another precision.
  Backend& backend;
  Transfer& transfer;
  const Tuning& tuning;
  Progress& progress;
};

/// Visits each of the first `count` layers after it has run, and before it is judged.
void walk_replay(const ReplayWalk& walk, int64_t count,
                 const std::function<void(int64_t index, LayerRun& layer)>& visit);

}  // namespace firstdiff
