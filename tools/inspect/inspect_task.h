// Reading what a bundle holds, in a worker.
#pragma once

#include "capture/worker/supervisor.h"
#include "tools/common/task_steps.h"

namespace firstdiff {

struct InspectTask {
  static constexpr const char* kName = "inspect";
  using Result = Recording;

  BundleFiles bundle;
  std::string tensor;  ///< If not empty, it is extracted to `output`.
  std::filesystem::path output;

  [[nodiscard]] Stage first_stage() const { return bundle.opening(); }
  Recording run(Worker& worker) const;
};

Recording inspect_bundle(const BundleFiles& bundle, const Supervision& supervision);

}  // namespace firstdiff
