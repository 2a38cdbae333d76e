// Checking what Python proposes as a call's translation.
#pragma once

#include "capture/live/snapshot.h"

namespace firstdiff::live {

/// The layer's outputs: first the translation's, and then the call's other results as undefined.
/// Throws if the op's shape rule disagrees, or if an operand lies outside the call's memory.
std::vector<OutputView> translated_outputs(const End& end, const Snapshot& before,
                                           const Snapshot& after);

}  // namespace firstdiff::live
