// Choosing one of cuDNN's engines for a graph, and running it.
#pragma once

#include "kernels/cuda/calls/library_attempt.h"
#include "kernels/cuda/graph/plan.h"

namespace firstdiff::cuda::graph {

/// Runs the first engine of cuDNN's heuristic that can run, and whose arithmetic the layer permits
/// for operands of this dtype.
Launch run(LibraryAttempt& attempt, const OperationGraph& graph, DType dtype);

}  // namespace firstdiff::cuda::graph
