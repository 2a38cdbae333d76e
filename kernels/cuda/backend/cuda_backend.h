// The back end that runs layers through cuDNN and cuBLAS, all loaded at run time.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernels/core/backend.h"
#include "kernels/cuda/libraries/stack_files.h"

namespace firstdiff {

struct GpuProbe {
  int count = 0;
  std::string reason;  ///< Why the count is 0: no driver, no device, or a build without CUDA.
};
GpuProbe probe_gpus();

/// Throws StackUnavailable, also if a call would be served from outside the named files.
std::unique_ptr<Backend> make_cuda_backend(int ordinal, const StackFiles& stack);

/// Why this process must leave a GPU to another one that computes on it; empty if both can use it.
std::string obstacle_to_sharing(int ordinal);

/// firstdiff's own kernels, without any library, on a GPU that another process computes on. Throws
/// StackUnavailable if there is an obstacle to that.
std::shared_ptr<Device> make_gpu_device(int ordinal);

/// The values that Tuning::conv_algorithm takes.
std::vector<std::string> conv_algorithm_names();

}  // namespace firstdiff
