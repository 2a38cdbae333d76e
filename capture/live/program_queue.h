// What firstdiff queues behind the program's own work on one device. The CPU does it at once.
#pragma once

#include <span>
#include <vector>

#include "kernels/cuda/driver/driver_gpu.h"
#include "kernels/cuda/gpu_kernels/copy_arguments.h"

namespace firstdiff::live {

class ProgramQueue {
 public:
  /// Throws StackUnavailable if the GPU cannot run our kernel.
  ProgramQueue(int64_t gpu, size_t marks);

  void copy(std::span<const OperandCopy> operands, void* stream) const;

  /// Sets the mark with this number behind what the stream has been given so far.
  void set_mark(size_t number, void* stream) const;
  /// For a thread of ours.
  void wait_for_mark(size_t number) const;

 private:
  cuda::DriverGpu* gpu_ = nullptr;
  void* kernel_ = nullptr;
  std::vector<cuda::Handle> events_;
};

}  // namespace firstdiff::live
