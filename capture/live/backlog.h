// Work on copies of the program's operands, which other threads do while the program goes on.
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

  /// Several jobs run at once, each on its own stream. Once one has called `wait_for_turn`, all
  /// earlier ones are done.
  struct Setting {
    void* stream = nullptr;
    bool has_changed = false;  ///< Of a storage that was given to compare().
    std::function<void()> wait_for_turn;
  };
  using Work = std::function<void(const Setting&)>;

  /// Throws OutOfMemory unless the device has many times the ring's size to spare, and
  /// StackUnavailable.
  explicit Backlog(int64_t gpu);
  Backlog(const Backlog&) = delete;
  Backlog& operator=(const Backlog&) = delete;
  /// Drops the jobs whose turn has not come.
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

  /// The job begins once `stream` has come this far.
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
  void run(const Job& job, void* stream);
  void serve(void* stream);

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
  std::condition_variable added_;
  std::condition_variable turn_ended_;
  std::condition_variable awaited_holds_;
  std::deque<Job> jobs_;
  size_t running_ = 0;  ///< The first jobs.
  int64_t freed_ = 0;
  std::exception_ptr failure_;
  // Waking a thread costs about as much as a small job, so each side does it only when it must.
  const std::function<bool()>* awaited_ = nullptr;
  int asleep_ = 0;
  bool is_ending_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace firstdiff::live
