#include "kernels/cpu/blas_threads.h"

#include <cstdlib>

namespace firstdiff {
namespace {

constexpr const char* kBlasThreads = "OPENBLAS_NUM_THREADS";
bool blas_threads_are_ours = false;

[[gnu::constructor(101)]] void set_blas_threads() {
  blas_threads_are_ours = std::getenv(kBlasThreads) == nullptr && setenv(kBlasThreads, "1", 0) == 0;
}

}  // namespace

void unset_blas_threads() {
  if (blas_threads_are_ours) unsetenv(kBlasThreads);
}

}  // namespace firstdiff
