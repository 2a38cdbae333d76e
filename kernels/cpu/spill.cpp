#include "kernels/cpu/spill.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include <algorithm>
#include <atomic>
#include <fstream>

#include "base/descriptor.h"
#include "base/error.h"

namespace firstdiff {
namespace {

constexpr std::chrono::milliseconds kLookEvery{5};
constexpr int64_t kMostResident = int64_t{256} << 20;
/// Other programs need the disk too.
constexpr int64_t kLeftFree = int64_t{256} << 20;

std::atomic<Spill*>& present_spill() {
  static std::atomic<Spill*> spill;
  return spill;
}

bool is_on_disk(const std::filesystem::path& folder) {
  struct statfs system {};
  return statfs(folder.c_str(), &system) == 0 && system.f_type != TMPFS_MAGIC;
}

/// The file's blocks are reserved, since a write to a mapping on a full disk ends the process. The
/// result is not open if the folder has no room.
OwnedDescriptor reserved_file(const std::filesystem::path& folder, int64_t bytes) {
  std::error_code error;
  const auto available = static_cast<int64_t>(std::filesystem::space(folder, error).available);
  if (error || available - kLeftFree < bytes) return {};
  OwnedDescriptor file = nameless_file_in(folder);
  if (!file.is_open() || posix_fallocate(file.get(), 0, bytes) != 0) return {};
  return file;
}

int64_t resident_bytes() {
  int64_t mapped = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

}  // namespace

Spill::Spill(int64_t budget, std::vector<std::filesystem::path> folders)
    : folders_(std::move(folders)), room_(budget), dropper_([this] { drop_pages_as_they_come(); }) {
  std::stable_partition(folders_.begin(), folders_.end(), is_on_disk);
  present_spill() = this;
}

Spill::~Spill() {
  present_spill() = nullptr;
  {
    const std::lock_guard lock(mutex_);
    ending_ = true;
  }
  changed_.notify_one();
  dropper_.join();
}

Spill* Spill::present() { return present_spill(); }

Buffer Spill::allocate(int64_t bytes, Buffer (*in_memory)(int64_t)) {
  const std::lock_guard lock(mutex_);
  if (bytes > room_) return in_file(bytes);
  Buffer block = in_memory(bytes);
  room_ -= bytes;
  const auto give_back = [this, bytes, release = block.get_deleter()](std::byte* used) {
    release(used);
    const std::lock_guard returning(mutex_);
    room_ += bytes;
  };
  return {block.release(), give_back};
}

Buffer Spill::in_file(int64_t bytes) {
  const auto size = static_cast<size_t>(bytes);
  for (const std::filesystem::path& folder : folders_) {
    const OwnedDescriptor file = reserved_file(folder, bytes);
    if (!file.is_open()) continue;
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
    if (start == MAP_FAILED) continue;
    mappings_[static_cast<std::byte*>(start)] = bytes;
    changed_.notify_one();
    return {static_cast<std::byte*>(start), [this, size](std::byte* used) {
              const std::lock_guard lock(mutex_);
              mappings_.erase(used);
              munmap(used, size);
            }};
  }
  fail<OutOfMemory>("no temporary folder has room for a tensor of {}; name one with TMPDIR",
                    size_text(bytes));
}

int64_t Spill::bytes_in_files() {
  const std::lock_guard lock(mutex_);
  int64_t total = 0;
  for (const auto& [start, bytes] : mappings_) total += bytes;
  return total;
}

// A dropped page keeps its contents in the file, so no reader or writer need know.
void Spill::drop_pages_as_they_come() {
  std::unique_lock lock(mutex_);
  int64_t least = 0;
  while (!ending_) {
    if (mappings_.empty()) {
      changed_.wait(lock);
      continue;
    }
    const int64_t resident = resident_bytes();
    least = std::min(least, resident);
    if (resident - least > kMostResident) {
      for (const auto& [start, bytes] : mappings_)
        madvise(start, static_cast<size_t>(bytes), MADV_DONTNEED);
      // Pages that came in meanwhile must not raise the baseline permanently.
      least = std::min(resident_bytes(), resident - kMostResident);
    }
    changed_.wait_for(lock, kLookEvery);
  }
}

}  // namespace firstdiff
