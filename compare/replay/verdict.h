// From the two sides' findings to a layer's verdict.
#pragma once

#include "compare/replay/output_pair.h"
#include "compare/result/report.h"

namespace firstdiff {

/// Completes a row whose `capture` and `replay` are set. `pairs` has the outputs that both made.
void decide(LayerReport& row, const std::vector<OutputPair>& pairs, Judge judge);

/// Completes a row from its `capture` alone.
void decide_alone(LayerReport& row);

}  // namespace firstdiff
