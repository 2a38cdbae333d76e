// Cutting work on elements into pieces for the cores.
#pragma once

#include <algorithm>

#include "base/parallel.h"
#include "kernels/core/math.h"

namespace firstdiff {

/// Pieces do not depend on the number of cores, so neither do sums over them. Few elements make
/// small pieces, since each may be a long reduction.
inline int64_t piece_size(int64_t count) { return std::clamp<int64_t>(count / 16, 64, 1 << 15); }
inline int64_t piece_count(int64_t count) { return math::divide_up(count, piece_size(count)); }

/// Calls body(position, slot) for each position in [0, count).
template <class Body>
void for_each_position(int64_t count, const Body& body) {
  const int64_t size = piece_size(count);
  parallel_for(piece_count(count), [&](int64_t piece, int slot) {
    const int64_t end = std::min(count, (piece + 1) * size);
    for (int64_t position = piece * size; position < end; ++position) body(position, slot);
  });
}

}  // namespace firstdiff
