// PyTorch's switches (python/firstdiff/runtime/settings.py) as lines of a script.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "formats/core/graph.h"

namespace firstdiff {

/// For those that were not as PyTorch starts, and that the layer's permissions still allow. They
/// follow the lines that set TF32 and 16-bit partial sums. Throws Unsupported for an unknown one.
std::vector<std::string> switch_statements(const nlohmann::json& settings, const Layer& layer);

}  // namespace firstdiff
