// The operands of a backward op that its forward op made: statistics, totals and indices.
//
// A kernel may rely on them to match the other operands, and overflow if they do not. That would be
// mistaken for the fault, so they are recomputed whenever the others change.
#pragma once

#include <vector>

#include "formats/import/model/model.h"

namespace firstdiff {

/// Empty unless the layer is such a backward op.
std::vector<TensorId> saved_results(const Layer& layer);

/// The model must come from shrunk_layer(). The new values are float64 results, rounded once.
void recompute_saved_results(Model& model);

}  // namespace firstdiff
