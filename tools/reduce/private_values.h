// Which of the user's own data a bundle holds, as `reduce` and `pack` report it.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "formats/core/graph.h"

namespace firstdiff {

/// A source whose values are the user's own, or were computed from those.
struct PrivateValues {
  std::string tensor;
  SourceKind kind = SourceKind::kInput;
  bool left_out = false;  ///< Only results computed from it are there, but one may be a plain copy.
};

std::vector<PrivateValues> private_values(const Graph& graph);

/// A line that says whether the user's own data is inside.
std::string privacy_text(const std::vector<PrivateValues>& private_data);

nlohmann::ordered_json private_json(const std::vector<PrivateValues>& private_data);

}  // namespace firstdiff
