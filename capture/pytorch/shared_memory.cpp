#include "capture/pytorch/shared_memory.h"

#include <sys/mman.h>

#include <filesystem>
#include <random>

#include "base/error.h"

namespace firstdiff::pytorch {
namespace {

constexpr int64_t kSharedBytes = int64_t{1} << 30;

}  // namespace

SharedMemory::SharedMemory()
    : label_(text("firstdiff-{:08x}{:08x}", std::random_device()(), std::random_device()())),
      file_(file_in_memory(label_.c_str())) {
  if (!file_.is_open() || ftruncate(file_.get(), kSharedBytes) != 0) return;
  void* start = mmap(nullptr, kSharedBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
  if (start == MAP_FAILED) return;
  mapping_ = {static_cast<std::byte*>(start), [](std::byte* used) { munmap(used, kSharedBytes); }};
}

std::string SharedMemory::path() const {
  // Uses the process id that /proc shows, since getpid() may be in another namespace.
  std::error_code error;
  const std::string process = std::filesystem::read_symlink("/proc/self", error);
  return mapping_ && !error ? text("/proc/{}/fd/{}", process, file_.get()) : "";
}

std::byte* SharedMemory::at(int64_t offset, int64_t bytes) const {
  if (!mapping_ || offset < 0 || bytes < 0 || bytes > kSharedBytes - offset)
    fail("Python names {} bytes at {}, outside the memory that it shares", bytes, offset);
  return mapping_.get() + offset;
}

std::span<std::byte> SharedMemory::bytes() const {
  return {mapping_.get(), mapping_ ? size_t{kSharedBytes} : 0};
}

}  // namespace firstdiff::pytorch
