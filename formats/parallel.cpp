#include "formats/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <vector>

namespace firstdiff {

int thread_count() {
  static const int kCount = [] {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 1;
    return std::clamp(CPU_COUNT(&allowed), 1, 32);
  }();
  return kCount;
}

void parallel_for(int64_t count, const std::function<void(int64_t, int)>& body) {
  std::atomic<int64_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  const auto work = [&](int slot) {
    try {
      for (int64_t item = next++; item < count && !failed; item = next++) body(item, slot);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (int slot = 1; slot < std::min<int64_t>(thread_count(), count); ++slot) {
      helpers.emplace_back(work, slot);
    }
    work(0);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace firstdiff
