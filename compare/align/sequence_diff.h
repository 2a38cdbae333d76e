// Pairing the equal items of two sequences in their order, as `diff` pairs lines.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace firstdiff::align {

using Matches = std::vector<std::pair<int64_t, int64_t>>;

/// The positions rise on both sides. It takes about n log n steps, and so may miss some pairs of
/// the longest common subsequence.
Matches match_sequences(std::span<const uint64_t> a, std::span<const uint64_t> b);

}  // namespace firstdiff::align
