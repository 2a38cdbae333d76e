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
#include "capture/live/program_queue.h"

namespace firstdiff::live {

/// The copies lie in a ring of memory on one device. A job owns those made since the job before it.
/// Once a job has thrown, the later ones are dropped, and every method throws the same.
class Backlog {
 public:
  static constexpr int64_t kRingBytes = int64_t{256} << 20;
  static constexpr size_t kMostJobs = 256;

  /// It is told whether a storage that was given to compare() had changed.
  using Work = std::function<void(bool has_changed)>;

  /// Throws OutOfMemory unless the device has many times the ring's size to spare, and
  /// StackUnavailable.
  explicit Backlog(int64_t gpu);
  Backlog(const Backlog&) = delete;
  Backlog& operator=(const Backlog&) = delete;
  /// Drops the jobs that have not begun.
  ~Backlog();

  [[nodiscard]] int64_t gpu() const { return gpu_; }

  /// Gives up the copies that no job owns, and waits until there is room for another job.
  void prepare_job();

  /// Points the storage to a place for its copy. It waits for earlier jobs to make room, and
  /// returns false if that is not enough.
  bool copy(LiveStorage& storage);
  void compare(const LiveStorage& copy, const LiveStorage& original);
  /// Queues what those two have been asked for.
  void flush(void* stream);

  /// The job begins once `stream` has come this far. It must use kOwnStream.
  void add(void* stream, Work work);

  /// Returns when all jobs are done.
  void wait();

 private:
  struct Job {
    Work work;
    size_t slot = 0;
    int64_t copies_end = 0;
  };

  [[nodiscard]] int32_t& has_changed(size_t slot) const;
  void wait_until(const std::function<bool()>& holds);
  void wait_for_job(std::unique_lock<std::mutex>& lock);
  void serve();

  int64_t gpu_;
  ProgramQueue queue_;
  Buffer ring_;
  Buffer changes_;  ///< In host memory.
  std::vector<OperandCopy> unflushed_;
  size_t next_slot_ = 0;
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
