// A queue of compressed chunks that wait to be written. Only one thread can write to the file at a
// time, and handing over to another is slow. So the thread that is writing also writes the chunks
// that the others add meanwhile.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <span>
#include <vector>

namespace firstdiff {

class FrameQueue {
 public:
  struct Frame {
    int64_t chunk = 0;
    std::span<const std::byte> bytes;  ///< Within `buffer`.
    std::vector<std::byte> buffer;
  };

  explicit FrameQueue(size_t capacity) : capacity_(capacity) {}

  /// The buffer of a frame that has been written, or an empty one.
  std::vector<std::byte> spare_buffer();

  /// Once all calls have returned, every frame has been written, unless one of them threw. Calls
  /// that overlap must have the same `write`.
  void put(Frame frame, const std::function<void(const Frame&)>& write);

 private:
  size_t capacity_;
  std::mutex mutex_;
  std::condition_variable room_;
  std::deque<Frame> waiting_;
  std::vector<std::vector<std::byte>> spare_;
  bool writing_ = false;
};

}  // namespace firstdiff
