// The operands of a backward op that its forward op made: statistics, totals and indices.
//
// A kernel may rely on them to match the other operands, and overflow if they do not. That would
// pass for the fault, so they are computed anew whenever the others change.
#pragma once

#include <vector>

#include "formats/import/model/model.h"

namespace firstdiff {

/// Empty for any other layer.
std::vector<TensorId> saved_results(const Layer& layer);

/// For a model from shrunk_layer(). They are the float64 results, rounded once.
void recompute_saved_results(Model& model);

}  // namespace firstdiff
