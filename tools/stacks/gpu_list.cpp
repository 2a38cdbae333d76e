#include "tools/stacks/gpu_list.h"

#include "base/anonymous.h"
#include "kernels/cuda/backend/cuda_backend.h"
#include "kernels/cuda/driver/driver_api.h"
#include "kernels/cuda/driver/nvml.h"

namespace firstdiff {

std::vector<GpuFacts> ListGpusTask::run(Worker& /*worker*/) {
  const GpuProbe probe = probe_gpus();
  if (probe.count == 0) throw StackUnavailable(probe.reason);
  const cuda::DriverApi driver;
  std::vector<GpuFacts> gpus;
  for (int ordinal = 0; ordinal < probe.count; ++ordinal) {
    int device = 0;
    driver.get_device(&device, ordinal);
    GpuFacts& facts = gpus.emplace_back(GpuFacts{
        .name = driver.name_of(device),
        .capability = text("{}.{}", driver.attribute(device, cuda::cu::kComputeCapabilityMajor),
                           driver.attribute(device, cuda::cu::kComputeCapabilityMinor)),
        .multiprocessors = driver.attribute(device, cuda::cu::kMultiprocessorCount),
        .driver = driver.release()});
    try {
      facts.address = driver.address_of(device);
      facts.figures = cuda::read_nvml(facts.address);
    } catch (const Error& error) {
      facts.no_figures = error.what();
    }
  }
  return gpus;
}

GpuList list_gpus(const Supervision& supervision) {
  auto tried = attempt(ListGpusTask{}, supervision);
  if (tried.failure) return {.problem = anonymous(tried.failure->reason.detail)};
  return {tried.take_result()};
}

}  // namespace firstdiff
