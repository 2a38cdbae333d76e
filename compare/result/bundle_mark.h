// Telling from their reports whether two replays were of the same bundle.
#pragma once

#include "compare/result/report.h"

namespace firstdiff {

uint64_t hash_of_calls(const Graph& graph);

/// A hash of the layers' names, ops and outputs.
std::string layers_mark(const Report& report);

/// That, a dash, and a hash of the calls and the captured inputs of every layer.
std::string bundle_mark(const Report& report);

}  // namespace firstdiff
