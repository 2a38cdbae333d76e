#include "formats/bundle/frame_queue.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "base/error.h"

namespace firstdiff {
namespace {

/// From more threads than the queue has room for. Returns how many of them met an error.
int put_from_many_threads(FrameQueue& queue,
                          const std::function<void(const FrameQueue::Frame&)>& write) {
  std::atomic<int> failures = 0;
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int64_t thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      try {
        for (int64_t i = 0; i < 200; ++i)
          queue.put({thread * 200 + i, {}, queue.spare_buffer()}, write);
      } catch (const Error&) {
        ++failures;
      }
    });
  }
  threads.clear();
  return failures;
}

TEST(FrameQueue, WritesEachFrameOnceAndOneAtATime) {
  FrameQueue queue(2);
  std::vector<int> written(1600);
  std::atomic<int> writers = 0;
  const auto write = [&](const FrameQueue::Frame& frame) {
    EXPECT_EQ(++writers, 1);
    std::this_thread::yield();
    ++written.at(frame.chunk);
    --writers;
  };
  EXPECT_EQ(put_from_many_threads(queue, write), 0);
  EXPECT_EQ(written, std::vector<int>(1600, 1));
}

TEST(FrameQueue, AFailedWriteIsThrownAndLeavesNobodyWaiting) {
  FrameQueue queue(2);
  const auto write = [](const FrameQueue::Frame& frame) {
    std::this_thread::yield();
    if (frame.chunk == 50) fail("the disk is full");
  };
  EXPECT_EQ(put_from_many_threads(queue, write), 1);
}

}  // namespace
}  // namespace firstdiff
