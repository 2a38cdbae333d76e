#include "capture/pytorch/shared_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <thread>

#include "base/error.h"

namespace firstdiff::pytorch {
namespace {

constexpr int64_t kHeaderBytes = 4096;
constexpr int64_t kRingBytes = int64_t{512} << 20;

int64_t rounded_up(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

}  // namespace

SharedMemory::SharedMemory() : file_(file_in_memory("firstdiff")) {
  if (ftruncate(file_.get(), kHeaderBytes + kRingBytes) != 0 &&
      ftruncate(file_.get(), kHeaderBytes) != 0) {
    fail("cannot make shared memory: {}", system_error_text(errno));
  }
  map();
}

SharedMemory::SharedMemory(OwnedDescriptor file) : file_(std::move(file)) { map(); }

void SharedMemory::map() {
  const auto size = static_cast<size_t>(lseek(file_.get(), 0, SEEK_END));
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
  if (start == MAP_FAILED) fail("cannot map shared memory: {}", system_error_text(errno));
  mapping_ = {static_cast<std::byte*>(start), [size](std::byte* used) { munmap(used, size); }};
  capacity_ = static_cast<int64_t>(size) - kHeaderBytes;
}

std::optional<int64_t> SharedMemory::reserve(int64_t bytes) {
  const int64_t released = header().released;
  int64_t place = rounded_up(reserved_, 256);
  // An empty ring starts again at its front, so that a writer that keeps up needs few pages.
  if (released == reserved_ || place % capacity_ + bytes > capacity_)
    place = rounded_up(place, capacity_);
  if (released == reserved_) skipped_to_ = place;
  if (place + bytes - std::max(released, skipped_to_) > capacity_) return std::nullopt;
  reserved_ = place + bytes;
  return place;
}

void SharedMemory::wait_for_unsent_calls() {
  for (int waited = 0; waited < 1000 && unsent_calls() > 0; ++waited)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

std::span<std::byte> SharedMemory::at(int64_t place, int64_t bytes) const {
  if (capacity_ <= 0 || place < 0 || bytes < 0 || bytes > capacity_ - place % capacity_)
    fail("{} bytes at {} lie outside the shared memory", bytes, place);
  return {mapping_.get() + kHeaderBytes + place % capacity_, static_cast<size_t>(bytes)};
}

}  // namespace firstdiff::pytorch
