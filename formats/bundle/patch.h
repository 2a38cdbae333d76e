// Values that are stored as their changes to other values, as a cache is after each token.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "formats/core/array.h"

namespace firstdiff {

// They bound what a reader opens and holds for one tensor.
constexpr int64_t kMaxPatches = 128;
constexpr int64_t kMaxPatchedBytes = int64_t{64} << 20;  ///< Of those patches together.

/// The rising positions of the 8-byte words that differ, and then their new bits. Absent if that
/// would take over `most_bytes`. The two have one size.
std::optional<std::vector<uint64_t>> patch_between(std::span<const std::byte> before,
                                                   std::span<const std::byte> after,
                                                   int64_t most_bytes);

/// The patches are applied in their order. A position outside `base` throws when it is read.
ArrayPtr patched(ArrayPtr base, std::vector<ArrayPtr> patches);

}  // namespace firstdiff
