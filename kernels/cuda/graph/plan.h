// The engines that cuDNN has made ready for graphs.
#pragma once

#include <map>
#include <memory>
#include <tuple>

#include "formats/core/recording.h"
#include "kernels/cuda/graph/descriptor.h"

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

}  // namespace firstdiff::cuda::graph
