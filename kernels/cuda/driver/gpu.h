// One GPU through the driver API: its memory, and kernels from embedded PTX.
#pragma once

#include <cstdint>
#include <memory>

#include "kernels/core/device.h"
#include "kernels/core/memory.h"

namespace firstdiff {

class Gpu : public Memory {
 public:
  /// Loads a module, once for each `ptx` pointer (a NUL-terminated text), from its machine code
  /// if that fits the GPU. Returns false if the driver or the GPU can take neither form.
  virtual bool load(const char* ptx) = 0;

  /// Runs a kernel of a loaded module on a one-dimensional grid, and waits for it. The kernel has
  /// one parameter, which `argument` points to.
  virtual void launch(const char* ptx, const char* kernel, int64_t blocks, int threads,
                      const void* argument) = 0;

  [[nodiscard]] virtual int multiprocessors() const = 0;

  /// Whether the system ends a kernel after a few seconds, as it does on a GPU with a display.
  [[nodiscard]] virtual bool has_watchdog() const = 0;
};

/// firstdiff's own kernels on `gpu`, which must outlive the result. Work whose PTX does not load is
/// done on the CPU.
std::unique_ptr<Device> make_cuda_device(Gpu& gpu);

/// Launches a kernel that only lets time pass, if our PTX loads.
void keep_busy(Gpu& gpu, int64_t nanoseconds);

}  // namespace firstdiff
