#include "capture/live/backlog.h"

#include <chrono>

#include "base/profile.h"
#include "capture/live/guest.h"

namespace firstdiff::live {
namespace {

constexpr int64_t kLeastFreeBytes = 16 * Backlog::kRingBytes;
constexpr std::chrono::microseconds kNap{500};

}  // namespace

Backlog::Backlog(int64_t gpu) : gpu_(gpu) {
  Memory& memory = guest_device(gpu, kOwnStream).memory();
  if (memory.free_bytes() < kLeastFreeBytes) fail<OutOfMemory>("the program may need this memory");
  ring_ = memory.allocate(kRingBytes);
  if (gpu >= 0) {
    const cuda::DriverApi& driver = guest_gpu(gpu).driver();
    while (events_.size() < kMostJobs) {
      events_.push_back(
          make_handle(driver.create_event, driver.destroy_event, cuda::cu::kEventWithoutTiming));
    }
  }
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

bool Backlog::copy(LiveStorage& storage) {
  const auto skew = static_cast<int64_t>(reinterpret_cast<uintptr_t>(storage.address) % kAlignment);
  const int64_t room = (skew + storage.bytes) / kAlignment * kAlignment + kAlignment;
  const int64_t left_in_lap = kRingBytes - taken_ % kRingBytes;
  const int64_t start = taken_ + (room > left_in_lap ? left_in_lap : 0);
  if (start + room - given_ > kRingBytes) return false;
  wait_until([&] { return start + room - freed_ <= kRingBytes; });
  taken_ = start + room;
  std::byte* copy = ring_.get() + start % kRingBytes + skew;
  guest_device(gpu_, storage.stream).memory().copy(copy, storage.address, storage.bytes);
  storage.address = copy;
  return true;
}

void Backlog::add(void* stream, std::function<void()> work) {
  wait_until([&] { return jobs_.size() < kMostJobs; });
  void* event = gpu_ < 0 ? nullptr : events_[added_++ % kMostJobs].get();
  if (event != nullptr) {
    const cuda::DriverGpu& gpu = guest_gpu(gpu_);
    gpu.enter();
    gpu.driver().record_event(event, stream);
  }
  given_ = taken_;
  const std::lock_guard lock(mutex_);
  jobs_.push_back({std::move(work), event, given_});
  if (is_asleep_) changed_.notify_all();
}

void Backlog::run(const Job& job) const {
  if (job.event != nullptr) {
    const cuda::DriverGpu& gpu = guest_gpu(gpu_);
    gpu.enter();
    // Otherwise a capture of a CUDA graph on any thread would be spoiled by this one's waits.
    int mode = cuda::cu::kRelaxedCapture;
    gpu.driver().exchange_capture_mode(&mode);
    gpu.driver().wait_for_event(job.event);
  }
  job.work();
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
      run(job);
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
