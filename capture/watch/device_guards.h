// The guard of each kind of device.
#pragma once

#include "capture/watch/nan_guard.h"

namespace firstdiff::watch {

std::unique_ptr<DeviceGuard> make_host_guard();

/// Throws StackUnavailable if the driver does not take firstdiff's kernels.
std::unique_ptr<DeviceGuard> make_gpu_guard(int64_t gpu);

/// Copies all operands, the inputs as they were, to their places in new host memory.
Buffer saved_operands(const GuardRequest& request,
                      const std::function<void(std::byte*, const void*, int64_t)>& copy);

}  // namespace firstdiff::watch
