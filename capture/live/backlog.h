// Work on copies of the program's operands, which a thread does while the program goes on.
#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "capture/live/descriptions.h"
#include "kernels/cuda/driver/shared_library.h"

namespace firstdiff::live {

/// The copies lie in a ring of memory on one device. A job owns those made since the job before it.
/// Once a job has thrown, the later ones are dropped, and every method throws the same.
class Backlog {
 public:
  static constexpr int64_t kRingBytes = int64_t{128} << 20;
  static constexpr size_t kMostJobs = 256;

  /// Throws OutOfMemory unless the device has many times the ring's size to spare.
  explicit Backlog(int64_t gpu);
  Backlog(const Backlog&) = delete;
  Backlog& operator=(const Backlog&) = delete;
  /// Drops the jobs that have not begun.
  ~Backlog();

  [[nodiscard]] int64_t gpu() const { return gpu_; }

  /// Queues a copy on the storage's stream, and points the storage to it. It waits for earlier jobs
  /// to make room, and returns false if that is not enough.
  bool copy(LiveStorage& storage);

  /// Frees the copies that were made since the last job. Nothing may be using them.
  void discard_copies() { taken_ = given_; }

  /// The job begins once `stream` has come this far. It must use kOwnStream.
  void add(void* stream, std::function<void()> work);

  /// Returns when all jobs are done.
  void wait();

 private:
  struct Job {
    std::function<void()> work;
    void* event = nullptr;
    int64_t copies_end = 0;
  };

  void wait_until(const std::function<bool()>& holds);
  void wait_for_job(std::unique_lock<std::mutex>& lock);
  void serve();
  void run(const Job& job) const;

  int64_t gpu_;
  Buffer ring_;
  std::vector<cuda::Handle> events_;
  size_t added_ = 0;
  // Bytes of the ring, counted without wrapping: handed out, and handed on to jobs.
  int64_t taken_ = 0;
  int64_t given_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> jobs_;  ///< The first is running.
  int64_t freed_ = 0;
  std::exception_ptr failure_;
  // Waking a thread costs about as much as a small job, so each side does it only when it must.
  const std::function<bool()>* awaited_ = nullptr;
  bool is_asleep_ = false;
  bool is_ending_ = false;
  std::thread thread_;
};

}  // namespace firstdiff::live
