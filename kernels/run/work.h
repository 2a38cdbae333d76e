// A rough measure of how long the referee takes over a layer, to estimate the time left.
#pragma once

#include "formats/core/graph.h"

namespace firstdiff {

/// Counted in multiplications of a tiled product. It does not throw, even for an invalid layer.
double work_of(const Graph& graph, const Layer& layer);

}  // namespace firstdiff
