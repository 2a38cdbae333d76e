// Telling from their reports whether two replays were of the same bundle.
#pragma once

#include "compare/result/report.h"

namespace firstdiff {

uint64_t hash_of_calls(const Graph& graph);

/// A hash of the layers' names, ops and outputs.
std::string layers_fingerprint(const Report& report);

/// The layers' fingerprint, a dash, and a hash of every layer's call and captured inputs.
std::string bundle_fingerprint(const Report& report);

}  // namespace firstdiff
