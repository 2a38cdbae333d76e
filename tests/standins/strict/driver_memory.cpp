// The stand-in driver's memory, which is the host's, and its copies.
#include <map>
#include <mutex>
#include <set>

#include "tests/standins/strict/cards.h"

namespace standin {
namespace {

constexpr int kCudaOutOfMemory = 2;
constexpr int kCudaPeerAccessAlreadyEnabled = 704;

struct Block {
  size_t bytes = 0;
  int card = kHost;
  char* stuck = nullptr;
};

struct Memories {
  std::mutex mutex;
  std::map<const char*, Block> blocks;
  std::map<int, size_t> used;
  std::set<std::pair<int, int>> peers;
};

Memories& memories() {
  static Memories all;
  return all;
}

size_t capacity() {
  const int megabytes = setting("FIRSTDIFF_STANDIN_MEGABYTES");
  return static_cast<size_t>(megabytes > 0 ? megabytes : 1024) << 20U;
}

int allocate_block(void** pointer, size_t bytes, int card) {
  constexpr size_t kAlignment = 256;
  STANDIN_REQUIRE(current_card() != kHost, kCudaInvalidContext);
  STANDIN_REQUIRE(bytes > 0, kCudaInvalidValue);
  const std::lock_guard lock(memories().mutex);
  size_t& used = memories().used[card];
  if (card != kHost && used + bytes > capacity()) return kCudaOutOfMemory;
  *pointer = std::aligned_alloc(kAlignment, (bytes + kAlignment - 1) / kAlignment * kAlignment);
  if (*pointer == nullptr) return kCudaOutOfMemory;
  auto* start = static_cast<char*>(*pointer);
  const size_t middle = capacity() / 2 + 6;
  const bool sticks = has_defect(card, "stuck_bit") && used <= middle && middle < used + bytes;
  memories().blocks[start] = {bytes, card, sticks ? start + (middle - used) : nullptr};
  used += bytes;
  return 0;
}

int free_block(void* pointer) {
  const std::lock_guard lock(memories().mutex);
  const auto block = memories().blocks.find(static_cast<char*>(pointer));
  STANDIN_REQUIRE(block != memories().blocks.end(), kCudaInvalidValue);
  memories().used[block->second.card] -= block->second.bytes;
  memories().blocks.erase(block);
  std::free(pointer);
  return 0;
}

int copy_block(void* to, int to_card, const void* from, int from_card, size_t bytes,
               std::string_view defect) {
  STANDIN_REQUIRE(current_card() != kHost, kCudaInvalidContext);
  STANDIN_REQUIRE(card_holding(to, bytes) == to_card, kCudaInvalidValue);
  STANDIN_REQUIRE(card_holding(from, bytes) == from_card, kCudaInvalidValue);
  const bool loses = has_defect(current_card(), defect) && bytes >= 1'000'000;
  std::memmove(to, from, loses ? bytes - 4 : bytes);
  let_bits_stick();
  return 0;
}

int card_of_context(const void* context) { return *static_cast<const int*>(context); }

}  // namespace

int card_holding(const void* data, size_t bytes) {
  const auto* start = static_cast<const char*>(data);
  const std::lock_guard lock(memories().mutex);
  const auto after = memories().blocks.upper_bound(start);
  if (after == memories().blocks.begin()) return kHost;
  const auto& [first, block] = *std::prev(after);
  return start + bytes <= first + block.bytes ? block.card : kHost;
}

void let_bits_stick() {
  const std::lock_guard lock(memories().mutex);
  for (const auto& [start, block] : memories().blocks) {
    if (block.stuck != nullptr) *block.stuck |= 1 << 5;
  }
}

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
STANDIN_EXPORT int cuMemGetInfo_v2(size_t* free, size_t* total) {
  const std::lock_guard lock(memories().mutex);
  *total = capacity();
  *free = capacity() - memories().used[current_card()];
  return 0;
}
STANDIN_EXPORT int cuMemAlloc_v2(void** block, size_t bytes) {
  return allocate_block(block, bytes, current_card());
}
STANDIN_EXPORT int cuMemHostAlloc(void** block, size_t bytes, unsigned /*flags*/) {
  return allocate_block(block, bytes, kHost);
}
STANDIN_EXPORT int cuMemFree_v2(void* block) { return free_block(block); }
STANDIN_EXPORT int cuMemFreeHost(void* block) { return free_block(block); }

STANDIN_EXPORT int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes,
                                        void* /*stream*/) {
  return copy_block(to, current_card(), from, kHost, bytes, "upload");
}
STANDIN_EXPORT int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes,
                                        void* /*stream*/) {
  return copy_block(to, kHost, from, current_card(), bytes, "download");
}
STANDIN_EXPORT int cuMemcpyDtoDAsync_v2(void* to, const void* from, size_t bytes,
                                        void* /*stream*/) {
  return copy_block(to, current_card(), from, current_card(), bytes, "inner_copy");
}
STANDIN_EXPORT int cuMemsetD8Async(void* to, unsigned char byte, size_t bytes, void* /*stream*/) {
  STANDIN_REQUIRE(card_holding(to, bytes) == current_card(), kCudaInvalidValue);
  std::memset(to, byte, bytes);
  let_bits_stick();
  return 0;
}

STANDIN_EXPORT int cuDeviceCanAccessPeer(int* can, int card, int peer) {
  *can = card != peer ? 1 : 0;
  return 0;
}
STANDIN_EXPORT int cuCtxEnablePeerAccess(void* context, unsigned flags) {
  STANDIN_REQUIRE(flags == 0 && card_of_context(context) != current_card(), kCudaInvalidValue);
  const std::lock_guard lock(memories().mutex);
  const bool is_new = memories().peers.emplace(current_card(), card_of_context(context)).second;
  return is_new ? 0 : kCudaPeerAccessAlreadyEnabled;
}

// Without peer access, a real driver goes through the host, where these defects are not.
STANDIN_EXPORT int cuMemcpyPeerAsync(void* to, void* to_context, const void* from,
                                     void* from_context, size_t bytes, void* /*stream*/) {
  const int source = card_of_context(from_context);
  const int target = card_of_context(to_context);
  const bool is_direct = memories().peers.contains({source, target});
  if (is_direct && has_defect(source, "peer_nothing")) return 0;
  const int status = copy_block(to, target, from, source, bytes, "");
  if (status != 0 || !is_direct) return status;
  if (has_defect(source, "peer_zeros")) std::memset(to, 0, bytes);
  for (size_t i = 0; i < bytes && has_defect(source, "peer_junk"); ++i)
    static_cast<uint8_t*>(to)[i] ^= static_cast<uint8_t>(1 + junk() % 254);
  return 0;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace standin
