// A compiled region as lines of PyTorch.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "formats/core/graph.h"

namespace firstdiff {

/// The name of the function that takes the layer's arguments, and returns its results.
constexpr const char* kRegionRunner = "run_compiled";

/// Defines that function and the source graph. `recorded` is the layer's call. Throws Unsupported
/// for anything that a bundle may not choose.
std::string region_definitions(const Layer& layer, const nlohmann::json& recorded);

}  // namespace firstdiff
