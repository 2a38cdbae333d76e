#include <gtest/gtest.h>

#include <iostream>

#include "kernels/cuda/backend/cuda_backend.h"
#include "tests/support/layer_bench.h"

firstdiff::Backend& firstdiff::testing::test_backend() {
  static Backend* const kBackend = make_cuda_backend(0, {}).release();  // The driver unloads first.
  return *kBackend;
}

int main(int count, char** arguments) {
  ::testing::InitGoogleTest(&count, arguments);
  if (const firstdiff::GpuProbe probe = firstdiff::probe_gpus(); probe.count == 0) {
    std::cout << "Skipped all GPU tests: " << probe.reason << '\n';
    return 77;
  }
  return RUN_ALL_TESTS();
}
