#include "kernels/cpu/host_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "formats/core/tensor.h"
#include "kernels/cpu/spill.h"

namespace firstdiff {
namespace {

Buffer in_memory(int64_t bytes) {
  constexpr int64_t kHugePage = int64_t{2} << 20;
  const bool huge = bytes >= 4 * kHugePage;
  const auto size = static_cast<size_t>(std::max<int64_t>(bytes, 1));
  void* data = nullptr;
  if (posix_memalign(&data, huge ? kHugePage : kAlignment, size) != 0) {
    fail<OutOfMemory>("out of host memory: {} could not be allocated", size_text(bytes));
  }
  if (huge) madvise(data, size, MADV_HUGEPAGE);  // Fewer page faults; a refusal does no harm.
  return {static_cast<std::byte*>(data), std::free};
}

class HostMemory final : public Memory {
 public:
  [[nodiscard]] bool is_host() const override { return true; }

  Buffer allocate(int64_t bytes) override {
    Spill* spill = bytes >= Spill::kSmallestBlock ? Spill::present() : nullptr;
    return spill != nullptr ? spill->allocate(bytes, in_memory) : in_memory(bytes);
  }

  Buffer allocate_staging(int64_t bytes) override { return allocate(bytes); }

  void upload(void* to, std::span<const std::byte> from) override {
    copy(to, from.data(), std::ssize(from));
  }
  void download(std::span<std::byte> to, const void* from) override {
    copy(to.data(), from, std::ssize(to));
  }
  void copy(void* to, const void* from, int64_t bytes) override {
    std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
  }
  void fill(void* to, uint8_t byte, int64_t bytes) override {
    std::fill_n(static_cast<uint8_t*>(to), bytes, byte);
  }
};

}  // namespace

Memory& host_memory() {
  static HostMemory memory;
  return memory;
}

}  // namespace firstdiff
