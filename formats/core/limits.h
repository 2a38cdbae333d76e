// Limits on what a file may make its reader build. docs/reference/safety.md lists these and the
// others.
#pragma once

#include <cstdint>
#include <string_view>

namespace firstdiff {

/// The most layers that a model or a bundle may have.
constexpr int64_t kMaxLayers = 1'000'000;

constexpr int64_t kMaxJsonDepth = 64;

/// Throws if there are more than kMaxLayers. `what` names their owner.
void check_layer_count(int64_t layers, std::string_view what);

/// Throws if JSON text nests deeply enough to exhaust the stack of a recursive reader, or holds
/// more than `most_values` values. Call it before parsing: it allocates nothing, whereas the parser
/// can take a hundred bytes of memory for two bytes of text.
void check_json_limits(std::string_view source, std::string_view what, int64_t most_values);

}  // namespace firstdiff
