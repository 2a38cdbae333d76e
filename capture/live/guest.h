// Working in the user's process: on PyTorch's GPU contexts and streams, and leaving no trace in the
// state of its threads.
#pragma once

#include <cstdint>

#include "kernels/core/device.h"
#include "kernels/cuda/driver/driver_gpu.h"

namespace firstdiff::live {

/// Every call into the core makes one. Its end restores the thread's CUDA context, which decides
/// what PyTorch takes for the current GPU, and its treatment of subnormal numbers.
class GuestScope {
 public:
  GuestScope();
  GuestScope(const GuestScope&) = delete;
  GuestScope& operator=(const GuestScope&) = delete;
  ~GuestScope();

 private:
  unsigned float_mode_;
};

/// The GPU that PyTorch knows by this number. It stays open until the process ends.
cuda::DriverGpu& guest_gpu(int64_t number);

/// Loads the module of this name, and returns its PTX. Throws StackUnavailable.
const char* require_kernels(cuda::DriverGpu& gpu, const char* name);

constexpr int kOwnStreams = 2;

/// Stands for one of firstdiff's own streams. Each has a Device apart from that of PyTorch's
/// streams, so that a thread of ours can use it.
void* own_stream(int number);

/// The CPU for -1. A GPU's later work is queued on the stream.
Device& guest_device(int64_t gpu, void* stream);

/// Frees the GPU memory that was kept for reuse. Returns whether there was any.
bool empty_guest_caches();

}  // namespace firstdiff::live
