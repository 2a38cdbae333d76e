#include "formats/bundle/frame_queue.h"

#include <utility>

namespace firstdiff {

std::vector<std::byte> FrameQueue::spare_buffer() {
  const std::lock_guard lock(mutex_);
  if (spare_.empty()) return {};
  std::vector<std::byte> buffer = std::move(spare_.back());
  spare_.pop_back();
  return buffer;
}

void FrameQueue::put(Frame frame, const std::function<void(const Frame&)>& write) {
  std::unique_lock lock(mutex_);
  waiting_.push_back(std::move(frame));
  if (std::exchange(writing_, true)) {
    room_.wait(lock, [&] { return waiting_.size() < capacity_; });
    return;
  }
  const auto stop_writing = [&] {
    waiting_.clear();
    writing_ = false;
    room_.notify_all();
  };
  try {
    while (!waiting_.empty()) {
      Frame next = std::move(waiting_.front());
      waiting_.pop_front();
      const bool running_low = waiting_.size() == capacity_ / 2;
      lock.unlock();
      if (running_low) room_.notify_all();
      write(next);
      lock.lock();
      spare_.push_back(std::move(next.buffer));
    }
  } catch (...) {
    if (!lock.owns_lock()) lock.lock();
    stop_writing();
    throw;
  }
  stop_writing();
}

}  // namespace firstdiff
