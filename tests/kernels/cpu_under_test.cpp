#include "kernels/cpu/cpu_backend.h"
#include "tests/support/layer_bench.h"

firstdiff::Backend& firstdiff::testing::test_backend() {
  static const auto kBackend = make_cpu_backend();
  return *kBackend;
}
