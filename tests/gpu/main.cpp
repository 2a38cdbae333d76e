#include <gtest/gtest.h>

#include <iostream>

#include "kernels/cuda/cuda_backend.h"

int main(int count, char** arguments) {
  ::testing::InitGoogleTest(&count, arguments);
  if (const firstdiff::GpuProbe probe = firstdiff::probe_gpus(); probe.count == 0) {
    std::cout << "Skipped all GPU tests: " << probe.reason << '\n';
    return 77;
  }
  return RUN_ALL_TESTS();
}
