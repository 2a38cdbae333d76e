#include "kernels/core/memory.h"

#include <algorithm>
#include <vector>

namespace firstdiff {

void copy_through_host(Memory& to_memory, void* to, Memory& from_memory, const void* from,
                       int64_t bytes) {
  constexpr int64_t kLargestPart = int64_t{16} << 20;
  std::vector<std::byte> room(static_cast<size_t>(std::min(bytes, kLargestPart)));
  for (int64_t at = 0; at < bytes; at += kLargestPart) {
    const std::span part(room.data(), static_cast<size_t>(std::min(bytes - at, kLargestPart)));
    from_memory.download(part, static_cast<const std::byte*>(from) + at);
    to_memory.upload(static_cast<std::byte*>(to) + at, part);
  }
}

}  // namespace firstdiff
