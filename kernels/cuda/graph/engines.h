// Choosing one of cuDNN's engines for a graph, and running it.
#pragma once

#include <memory>
#include <tuple>

#include "formats/recording.h"
#include "kernels/cuda/graph/descriptor.h"

namespace firstdiff::cuda {
class Attempt;
}

namespace firstdiff::cuda::graph {

/// An engine that is ready to run.
struct Plan {
  std::shared_ptr<std::vector<Descriptor>> graph;  ///< What `executable` may still refer to.
  Descriptor configuration;
  Descriptor executable;
  int64_t workspace_bytes = 0;
  Launch launch;
};

/// Making a plan may compile a kernel, so it is done once for each graph, list of forbidden notes
/// and limit on the workspace.
using PlanKey = std::tuple<std::vector<Node>, std::vector<Note>, std::optional<int64_t>>;
using Plans = std::map<PlanKey, Plan>;

/// Runs the first engine of cuDNN's heuristic that can run, and whose arithmetic the layer permits
/// for operands of this dtype.
Launch run(Attempt& attempt, const OperationGraph& graph, DType dtype);

}  // namespace firstdiff::cuda::graph
