// Loading a stack in a worker, without a GPU, to see what it really is.
#pragma once

#include "capture/stacks/place.h"
#include "capture/worker/supervisor.h"
#include "capture/worker/worker.h"

namespace firstdiff {

struct LoadStackTask {
  static constexpr const char* kName = "load_stack";
  using Result = StackDescription;

  std::string python;  ///< If not empty, the result is what PyTorch loads there.

  static Stage first_stage() { return {Stage::Kind::kLoadingStack}; }
  StackDescription run(Worker& worker) const;
};

struct InspectedStack {
  std::string name;
  std::string problem;      ///< Why it cannot be used; empty if it can.
  bool mixed = false;       ///< Its libraries do not belong together.
  StackDescription loaded;  ///< Without a device.
};

/// Any error is returned as the result's `problem`.
InspectedStack inspect_stack(const std::string& name, const StackPlace& place,
                             Supervision supervision);

}  // namespace firstdiff
