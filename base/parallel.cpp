#include "base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

namespace firstdiff {
namespace {

struct Loop {
  int64_t count;
  const std::function<void(int64_t, int)>& body;
  std::atomic<int64_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  // These are guarded by the mutex of Helpers.
  int slots = 1;
  int helping = 0;
  std::condition_variable unhelped;

  void work(int slot) {
    try {
      for (int64_t item = next++; item < count && !failed; item = next++) body(item, slot);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }
};

/// Threads that outlast a loop, since starting them costs more than a small tensor does. There are
/// as many as the loops that run at once ask for: one whose threads wait must not hold up another.
class Helpers {
 public:
  void run(Loop& loop, int wanted) {
    std::unique_lock lock(mutex_);
    requests_.insert(requests_.end(), static_cast<size_t>(wanted), &loop);
    try {
      for (; idle_ < std::ssize(requests_); ++idle_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // Under a limit on threads, those that there are will do.
    }
    lock.unlock();
    requested_.notify_one();
    loop.work(0);
    lock.lock();
    std::erase(requests_, &loop);
    loop.unhelped.wait(lock, [&] { return loop.helping == 0; });
  }

 private:
  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      requested_.wait(lock, [&] { return !requests_.empty(); });
      Loop& loop = *requests_.front();
      requests_.pop_front();
      --idle_;
      ++loop.helping;
      const int slot = loop.slots++;
      const bool more = !requests_.empty();
      lock.unlock();
      // Each wakes two others, so the caller pays for one.
      for (int i = 0; more && i < 2; ++i) requested_.notify_one();
      loop.work(slot);
      lock.lock();
      ++idle_;
      if (--loop.helping == 0) loop.unhelped.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable requested_;
  std::deque<Loop*> requests_;
  int64_t idle_ = 0;
};

}  // namespace

int thread_count() {
  static const int kCount = [] {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 1;
    return std::clamp(CPU_COUNT(&allowed), 1, 32);
  }();
  return kCount;
}

void parallel_for(int64_t count, const std::function<void(int64_t, int)>& body) {
  static auto* const kHelpers = new Helpers;  // Never destroyed, as its threads never end.
  Loop loop{count, body};
  if (const auto wanted = static_cast<int>(std::min<int64_t>(thread_count(), count) - 1);
      wanted > 0) {
    kHelpers->run(loop, wanted);
  } else {
    loop.work(0);
  }
  if (loop.failure) std::rethrow_exception(loop.failure);
}

}  // namespace firstdiff
