// A rough measure of how long the referee takes over a layer, to estimate the time left.
#pragma once

#include "formats/core/graph.h"

namespace firstdiff {

/// In multiplications of a tiled product. It does not throw, even for a layer that cannot run.
double work_of(const Graph& graph, const Layer& layer);

}  // namespace firstdiff
