#include "base/parallel.h"

#include <pthread.h>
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
  // These are guarded by the mutex of ThreadPool.
  int slots = 1;
  int active_threads = 0;
  std::condition_variable threads_done;

  void work(int slot) {
    try {
      for (int64_t item = next++; item < count && !failed; item = next++) body(item, slot);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }
};

/// Threads are kept between loops, because starting them takes longer than a short loop. The pool
/// grows until every running loop has the threads that it asks for, so that a loop whose threads
/// are blocked does not hold up another.
class ThreadPool {
 public:
  void run(Loop& loop, int wanted) {
    std::unique_lock lock(mutex_);
    requests_.insert(requests_.end(), static_cast<size_t>(wanted), &loop);
    try {
      for (; idle_ < std::ssize(requests_); ++idle_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // The system limits the number of threads, so the existing ones do the work.
    }
    lock.unlock();
    requested_.notify_one();
    loop.work(0);
    lock.lock();
    std::erase(requests_, &loop);
    loop.threads_done.wait(lock, [&] { return loop.active_threads == 0; });
  }

 private:
  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      requested_.wait(lock, [&] { return !requests_.empty(); });
      Loop& loop = *requests_.front();
      requests_.pop_front();
      --idle_;
      ++loop.active_threads;
      const int slot = loop.slots++;
      const bool more = !requests_.empty();
      lock.unlock();
      // Each thread wakes two more, so that the caller spends time on waking only one.
      for (int i = 0; more && i < 2; ++i) requested_.notify_one();
      loop.work(slot);
      lock.lock();
      ++idle_;
      if (--loop.active_threads == 0) loop.threads_done.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable requested_;
  std::deque<Loop*> requests_;
  int64_t idle_ = 0;
};

/// A pool is never destroyed, as its threads never end. A forked child has none of those threads,
/// so it gets a pool of its own.
ThreadPool& thread_pool() {
  static ThreadPool* pool = [] {
    pthread_atfork(nullptr, nullptr, [] { pool = new ThreadPool; });
    return new ThreadPool;
  }();
  return *pool;
}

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
  Loop loop{count, body};
  if (const auto wanted = static_cast<int>(std::min<int64_t>(thread_count(), count) - 1);
      wanted > 0) {
    thread_pool().run(loop, wanted);
  } else {
    loop.work(0);
  }
  if (loop.failure) std::rethrow_exception(loop.failure);
}

}  // namespace firstdiff
