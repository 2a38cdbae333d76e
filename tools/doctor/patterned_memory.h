// Memory that is written and checked where it lies, so that no copy takes part.
#pragma once

#include "kernels/cuda/driver/driver_gpu.h"
#include "kernels/cuda/gpu_kernels/pattern.h"

namespace firstdiff {

enum class MemoryKind { kGpu, kPinned, kPageable };

class PatternedMemory {
 public:
  /// Throws OutOfMemory.
  PatternedMemory(cuda::DriverGpu& gpu, MemoryKind kind, int64_t count);

  [[nodiscard]] int64_t count() const { return count_; }
  [[nodiscard]] std::byte* at(int64_t index) const { return buffer_.get() + index * 4; }

  void write(const Pattern& pattern, int64_t begin, int64_t end);

  /// Throws DeviceFault if the GPU's account of the check cannot be true.
  [[nodiscard]] Mismatch check(const Pattern& pattern, int64_t begin, int64_t end) const;

 private:
  void launch(const char* kernel, const PatternArguments& arguments) const;
  [[nodiscard]] uint32_t* data() const { return reinterpret_cast<uint32_t*>(buffer_.get()); }

  cuda::DriverGpu* gpu_;
  MemoryKind kind_;
  int64_t count_;
  Buffer buffer_;
};

}  // namespace firstdiff
