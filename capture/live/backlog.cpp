#include "capture/live/backlog.h"

#include <chrono>
#include <utility>

#include "base/profile.h"
#include "capture/live/guest.h"

namespace firstdiff::live {
namespace {

constexpr int64_t kLeastFreeBytes = 8 * Backlog::kRingBytes;
constexpr std::chrono::microseconds kNap{500};

}  // namespace

Backlog::Backlog(int64_t gpu) : gpu_(gpu), queue_(gpu, kMostJobs) {
  Memory& memory = guest_device(gpu, kOwnStream).memory();
  if (memory.free_bytes() < kLeastFreeBytes) fail<OutOfMemory>("the program may need this memory");
  ring_ = memory.allocate(kRingBytes);
  changes_ = memory.allocate_staging(kMostJobs * sizeof(int32_t));
  thread_ = std::thread([this] { serve(); });
}

Backlog::~Backlog() {
  {
    const std::lock_guard lock(mutex_);
    is_ending_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Backlog::wait_until(const std::function<bool()>& holds) {
  std::unique_lock lock(mutex_);
  if (!failure_ && !holds()) {
    const Timed timed("waiting for the backlog");
    awaited_ = &holds;
    changed_.notify_all();
    changed_.wait(lock, [&] { return failure_ || holds(); });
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
  if (is_asleep_) changed_.notify_all();
}

void Backlog::wait_for_job(std::unique_lock<std::mutex>& lock) {
  const auto has_news = [&] { return is_ending_ || !jobs_.empty(); };
  if (changed_.wait_for(lock, kNap, has_news)) return;
  is_asleep_ = true;
  changed_.wait(lock, has_news);
  is_asleep_ = false;
}

void Backlog::serve() {
  std::unique_lock lock(mutex_);
  while (!failure_) {
    wait_for_job(lock);
    if (is_ending_) return;
    const Job job = std::move(jobs_.front());
    lock.unlock();
    std::exception_ptr failure;
    try {
      queue_.wait_for_mark(job.slot);
      job.work(has_changed(job.slot) != 0);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    failure_ = failure;
    freed_ = job.copies_end;
    jobs_.pop_front();
    if (awaited_ != nullptr && (failure_ || (*awaited_)())) changed_.notify_all();
  }
}

}  // namespace firstdiff::live
