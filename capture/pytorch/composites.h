// Layers that stand for one of PyTorch's composite functions, after those of its operators.
#pragma once

#include "formats/core/graph.h"

namespace firstdiff::pytorch {

/// No other layer reads the outputs of such a one. Its operands may be copies of tensors that other
/// layers have computed, and are then stored as inputs.
bool is_composite(const Layer& layer);

}  // namespace firstdiff::pytorch
