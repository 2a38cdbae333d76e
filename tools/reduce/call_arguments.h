// The arguments of a PyTorch call that repeat the sizes of its tensors.
#pragma once

#include "formats/core/graph.h"

namespace firstdiff {

/// Updates those arguments after the layer's operands and attributes have shrunk.
void fit_call_arguments(const Graph& graph, Layer& layer);

}  // namespace firstdiff
