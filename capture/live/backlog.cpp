#include "capture/live/backlog.h"

#include <chrono>
#include <system_error>
#include <utility>

#include "base/profile.h"
#include "capture/live/guest.h"

namespace firstdiff::live {
namespace {

constexpr int64_t kLeastFreeBytes = 8 * Backlog::kRingBytes;
constexpr std::chrono::microseconds kNap{500};

}  // namespace

Backlog::Backlog(int64_t gpu) : gpu_(gpu), queue_(gpu, kMostJobs) {
  Memory& memory = guest_device(gpu, own_stream(0)).memory();
  if (memory.free_bytes() < kLeastFreeBytes) fail<OutOfMemory>("the program may need this memory");
  ring_ = memory.allocate(kRingBytes);
  changes_ = memory.allocate_staging(kMostJobs * sizeof(int32_t));
  try {
    for (int i = 0; i < kOwnStreams; ++i)
      threads_.emplace_back([this, i] { serve(own_stream(i)); });
  } catch (const std::system_error&) {
    if (threads_.empty()) fail<OutOfMemory>("the system allows no more threads");
  }
}

Backlog::~Backlog() {
  const std::lock_guard lock(mutex_);
  is_ending_ = true;
  added_.notify_all();
  turn_ended_.notify_all();
}

void Backlog::wait_until(const std::function<bool()>& holds) {
  std::unique_lock lock(mutex_);
  if (!failure_ && !holds()) {
    const Timed timed("waiting for the backlog");
    awaited_ = &holds;
    added_.notify_all();
    awaited_holds_.wait(lock, [&] { return failure_ || holds(); });
    awaited_ = nullptr;
  }
  if (failure_) std::rethrow_exception(failure_);
}

void Backlog::wait() {
  wait_until([&] { return jobs_.empty(); });
}

int32_t& Backlog::has_changed(size_t slot) const {
  return reinterpret_cast<int32_t*>(changes_.get())[slot];
}

void Backlog::prepare_job() {
  taken_ = given_;
  unflushed_.clear();
  wait_until([&] { return jobs_.size() < kMostJobs; });
  has_changed(next_slot_) = 0;
}

bool Backlog::copy(LiveStorage& storage) {
  const auto skew = static_cast<int64_t>(reinterpret_cast<uintptr_t>(storage.address) % kAlignment);
  const int64_t room = (skew + storage.bytes) / kAlignment * kAlignment + kAlignment;
  const int64_t left_in_lap = kRingBytes - taken_ % kRingBytes;
  const int64_t start = taken_ + (room > left_in_lap ? left_in_lap : 0);
  if (start + room - given_ > kRingBytes) return false;
  wait_until([&] { return start + room - freed_ <= kRingBytes; });
  taken_ = start + room;
  std::byte* copy = ring_.get() + start % kRingBytes + skew;
  unflushed_.push_back({copy, storage.address, storage.bytes});
  storage.address = copy;
  return true;
}

void Backlog::compare(const LiveStorage& copy, const LiveStorage& original) {
  unflushed_.push_back({copy.address, original.address, original.bytes, &has_changed(next_slot_)});
}

void Backlog::flush(void* stream) {
  queue_.copy(unflushed_, stream);
  unflushed_.clear();
}

void Backlog::add(void* stream, Work work) {
  flush(stream);
  const size_t slot = std::exchange(next_slot_, (next_slot_ + 1) % kMostJobs);
  queue_.set_mark(slot, stream);
  given_ = taken_;
  const std::lock_guard lock(mutex_);
  jobs_.push_back({std::move(work), slot, given_});
  if (asleep_ > 0) added_.notify_one();
}

void Backlog::wait_for_job(std::unique_lock<std::mutex>& lock) {
  const auto has_news = [&] { return is_ending_ || running_ < jobs_.size(); };
  if (added_.wait_for(lock, kNap, has_news)) return;
  ++asleep_;
  added_.wait(lock, has_news);
  --asleep_;
}

void Backlog::run(const Job& job, void* stream) {
  const auto wait_for_turn = [&] {
    std::unique_lock lock(mutex_);
    turn_ended_.wait(lock, [&] { return is_ending_ || &job == &jobs_.front(); });
    if (is_ending_) fail("the recording has ended");
  };
  try {
    queue_.wait_for_mark(job.slot);
    job.work({stream, has_changed(job.slot) != 0, wait_for_turn});
  } catch (...) {
    wait_for_turn();  // The earlier jobs may still succeed.
    throw;
  }
  wait_for_turn();
}

void Backlog::serve(void* stream) {
  std::unique_lock lock(mutex_);
  for (wait_for_job(lock); !is_ending_; wait_for_job(lock)) {
    const Job& job = jobs_[running_++];
    lock.unlock();
    try {
      run(job, stream);
      lock.lock();
      freed_ = job.copies_end;
      jobs_.pop_front();
      --running_;
    } catch (...) {
      lock.lock();
      if (!std::exchange(is_ending_, true)) failure_ = std::current_exception();
    }
    turn_ended_.notify_all();
    if (awaited_ != nullptr && (failure_ || (*awaited_)())) awaited_holds_.notify_one();
  }
}

}  // namespace firstdiff::live
