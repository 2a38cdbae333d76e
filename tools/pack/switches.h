// PyTorch's switches (python/firstdiff/runtime/settings.py) as lines of a script.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "formats/core/graph.h"

namespace firstdiff {

/// Statements for the switches that differ from PyTorch's defaults, as far as the layer permits.
/// They follow the lines for TF32 and 16-bit sums. Throws Unsupported for an unknown switch.
std::vector<std::string> switch_statements(const nlohmann::json& settings, const Layer& layer);

}  // namespace firstdiff
