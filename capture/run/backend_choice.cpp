#include "capture/run/backend_choice.h"

#include "base/anonymous.h"
#include "kernels/core/device_copy.h"
#include "kernels/cpu/cpu_backend.h"

namespace firstdiff {
int gpu_ordinal(const std::string& device) {
  if (device == "auto" || device == "cpu" || device == "cuda") return 0;
  const std::optional<int> ordinal = device_number(device);
  if (!ordinal) fail("--device is '{}'; expected auto, cpu or cuda:N", device);
  return *ordinal;
}

std::unique_ptr<Backend> open_backend(const std::string& device, const StackFiles& stack,
                                      Notes& notes) {
  if (device == "cpu") return make_cpu_backend();
  const int ordinal = gpu_ordinal(device);
  const GpuProbe probe = probe_gpus();
  if (probe.count > 0) return make_cuda_backend(ordinal, stack);
  if (device != "auto")
    fail<StackUnavailable>("--device {} needs a GPU, but {}", device, probe.reason);
  if (!stack.libraries.empty()) fail<StackUnavailable>("--stack needs a GPU, but {}", probe.reason);
  notes.emplace_back(NoteKind::kRanOnCpu, anonymous(probe.reason));
  return make_cpu_backend();
}

}  // namespace firstdiff
