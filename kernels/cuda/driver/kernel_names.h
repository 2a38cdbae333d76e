// The names of the kernels that a library launches, from CUPTI. Without it there are none.
#pragma once

#include <string>
#include <vector>

namespace firstdiff::cuda {

/// The CUPTI libraries to try, best first: one that is mapped, those beside the mapped cuBLAS and
/// cuDNN, those of the environment, and names for the dynamic linker. Empty if FIRSTDIFF_NO_CUPTI
/// is set. Those for a later major version of CUDA than the driver's are left out: CUPTI 13.2
/// overflows the stack in any call if it cannot attach to a driver.
std::vector<std::string> cupti_candidates(int driver_major);

/// Subscribes to the first that loads, for the life of the process. False if none loads, or if
/// that one refuses: it does not suit the driver, or a profiler has it.
bool subscribe_to_launches(const std::vector<std::string>& candidates);

/// While it lives, adds to `kernels` the readable names of those that this thread launches.
class KernelWatch {
 public:
  explicit KernelWatch(std::vector<std::string>& kernels);
  KernelWatch(const KernelWatch&) = delete;
  KernelWatch& operator=(const KernelWatch&) = delete;
  ~KernelWatch();

 private:
  std::vector<std::string>* outer_;
};

}  // namespace firstdiff::cuda
