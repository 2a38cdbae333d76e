// Compares a layer's two sides, and gives the layer the verdict that follows.
#pragma once

#include "compare/replay/output_pair.h"
#include "compare/result/verdict.h"

namespace firstdiff {

/// Completes a row whose `capture` and `replay` are set. `pairs` has the outputs that both made.
void compare_sides(LayerReport& row, const std::vector<OutputPair>& pairs, Judge judge);

}  // namespace firstdiff
