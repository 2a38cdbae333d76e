// A patch stores a tensor as its differences from another. That suits a key-value cache, in which
// each token changes little.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "formats/core/array.h"

namespace firstdiff {

// These limits bound what a reader opens and holds for one tensor.
constexpr int64_t kMaxPatches = 128;
constexpr int64_t kMaxPatchedBytes = int64_t{64} << 20;  ///< The total of one tensor's patches.

/// Returns the positions of the 8-byte words that differ, in rising order, followed by their new
/// bits. Returns nothing if that would take more than `most_bytes`. Both spans must have the same
/// size.
std::optional<std::vector<uint64_t>> patch_between(std::span<const std::byte> before,
                                                   std::span<const std::byte> after,
                                                   int64_t most_bytes);

/// The patches are applied in their order. A position outside `base` throws when it is read.
ArrayPtr patched(ArrayPtr base, std::vector<ArrayPtr> patches);

}  // namespace firstdiff
