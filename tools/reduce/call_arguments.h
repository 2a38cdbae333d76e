// The arguments of a PyTorch call that repeat the sizes of its tensors.
#pragma once

#include "formats/core/graph.h"

namespace firstdiff {

/// Brings them into line with the layer's operands and attributes, after those have shrunk.
void fit_call_arguments(const Graph& graph, Layer& layer);

}  // namespace firstdiff
