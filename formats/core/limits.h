// Limits on what a file may make its reader build. docs/reference/safety.md lists these and the
// others.
#pragma once

#include <cstdint>
#include <string_view>

namespace firstdiff {

/// Of a model or a bundle.
constexpr int64_t kMaxLayers = 1'000'000;

constexpr int64_t kMaxJsonDepth = 64;

/// Throws if there are more than kMaxLayers. `what` names their owner.
void check_layer_count(int64_t layers, std::string_view what);

/// Throws if JSON text nests deeply enough to exhaust the stack of a recursive reader, or holds
/// more than `most_values` values. It builds nothing, so it comes before parsing, where two bytes
/// of text can take a hundred of memory.
void check_json_limits(std::string_view source, std::string_view what, int64_t most_values);

}  // namespace firstdiff
