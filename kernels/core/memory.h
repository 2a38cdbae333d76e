// The memory of one device: the host's, or a GPU's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

namespace firstdiff {

/// Owns an allocation. It must not outlive the Memory that made it.
using Buffer = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

/// Every call has finished its work when it returns, and calls may come from several threads.
/// Failures throw OutOfMemory or DeviceFault.
class Memory {
 public:
  Memory() = default;
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  virtual ~Memory() = default;

  /// Whether the host can dereference this memory's pointers.
  [[nodiscard]] virtual bool is_host() const = 0;

  /// What could still be allocated, if that is known.
  [[nodiscard]] virtual int64_t free_bytes() const { return INT64_MAX; }

  /// Aligned to kAlignment, uninitialised, and not null even for 0 bytes.
  virtual Buffer allocate(int64_t bytes) = 0;

  /// Host memory that transfers fast: pinned, on a GPU.
  virtual Buffer allocate_staging(int64_t bytes) = 0;

  /// Makes the caller's own host memory transfer fast for as long as the result lives, which is
  /// null if that cannot be done. No transfer may cross the ends of pinned memory.
  virtual Buffer pin(std::span<std::byte> /*host*/) { return nullptr; }

  /// These two do not wait for a kernel that another thread is running.
  virtual void upload(void* to, std::span<const std::byte> from) = 0;
  virtual void download(std::span<std::byte> to, const void* from) = 0;

  virtual void copy(void* to, const void* from, int64_t bytes) = 0;
  virtual void fill(void* to, uint8_t byte, int64_t bytes) = 0;
};

/// Copies between two devices by downloading and uploading one part at a time.
void copy_through_host(Memory& to_memory, void* to, Memory& from_memory, const void* from,
                       int64_t bytes);

}  // namespace firstdiff
