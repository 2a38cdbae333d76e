#include "tools/inspect/inspect_task.h"

#include "capture/run/bundle_sources.h"
#include "formats/arrays/array_files.h"

namespace firstdiff {

Recording InspectTask::run(Worker& worker) const {
  Bundle opened = open_for_task(worker, bundle, Weights::kOptional);
  if (!tensor.empty()) write_npy(output, *extract_tensor(opened, tensor));
  return std::move(opened.recording());
}

Recording inspect_bundle(const BundleFiles& bundle, const Supervision& supervision) {
  return supervise(InspectTask{bundle}, supervision);
}

}  // namespace firstdiff
