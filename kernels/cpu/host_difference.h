// How two tensors in host memory differ, with vector instructions where they are dense floats.
#pragma once

#include "base/vector_units.h"
#include "kernels/reference/difference.h"

namespace firstdiff {

/// Compares the positions [begin, end), on the calling thread.
Difference host_difference(const Operand& a, const Operand& b, int64_t begin, int64_t end,
                           VectorUnits units = best_vector_units());

}  // namespace firstdiff
