#include "capture/live/background.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "capture/live/guest.h"

namespace firstdiff::live {
namespace {

class BackgroundThread {
 public:
  void start(std::function<void()> work) {
    std::call_once(started_, [this] { std::thread([this] { serve(); }).detach(); });
    work_ = std::move(work);
    set_busy(true);
  }

  /// Calls follow each other sooner than a sleeping thread wakes, so it spins for a moment first.
  void wait_until(bool busy) {
    const auto patience = std::chrono::steady_clock::now() + std::chrono::microseconds(500);
    while (busy_ != busy && std::chrono::steady_clock::now() < patience) std::this_thread::yield();
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return busy_ == busy; });
  }

 private:
  void set_busy(bool busy) {
    const std::lock_guard lock(mutex_);
    busy_ = busy;
    changed_.notify_all();
  }

  [[noreturn]] void serve() {
    const GuestScope scope;
    while (true) {
      wait_until(true);
      std::exchange(work_, nullptr)();
      set_busy(false);
    }
  }

  std::once_flag started_;
  std::function<void()> work_;
  std::atomic<bool> busy_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
};

/// It is never destroyed, as its thread never ends. A forked child gets one of its own.
BackgroundThread& background_thread() {
  static BackgroundThread* thread = [] {
    pthread_atfork(nullptr, nullptr, [] { thread = new BackgroundThread; });
    return new BackgroundThread;
  }();
  return *thread;
}

}  // namespace

void start_in_background(std::function<void()> work) { background_thread().start(std::move(work)); }

void wait_for_background() { background_thread().wait_until(false); }

}  // namespace firstdiff::live
