// The explanations of an output's errors, in the order that the referee tries them.
#pragma once

#include <span>

#include "kernels/referee/explanations/explanation.h"

namespace firstdiff {

/// The first row that fits decides. If none does, the output is wrong.
std::span<const Explanation> explanations_for(const LayerFacts& layer);

/// Every arithmetic that the layer was allowed to use. The first is the usual one.
std::vector<Arithmetic> permitted_arithmetics(const LayerFacts& layer);

}  // namespace firstdiff
