#include "capture/pytorch/snapshot.h"

#include <future>

#include "formats/parallel.h"
#include "formats/profile.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/views.h"

namespace firstdiff::pytorch {
namespace {

/// New pages, above all a file's, cost more than the socket. So all cores fill them from one piece
/// while the next arrives.
std::vector<uint64_t> receive_and_digest(Channel& channel, std::byte* to, int64_t bytes) {
  constexpr int64_t kDigestedAtOnce = 32 * kChunkBytes;
  if (bytes <= kDigestedAtOnce) {
    receive_bytes(channel, {to, static_cast<size_t>(bytes)});
    return cpu_device().digest(to, bytes);
  }
  std::vector<uint64_t> digests(static_cast<size_t>(chunk_count(bytes)));
  std::array<std::vector<std::byte>, 2> pieces;
  std::future<void> placed;
  for (int64_t at = 0; at < bytes; at += kDigestedAtOnce) {
    std::vector<std::byte>& piece = pieces.at(at / kDigestedAtOnce % 2);
    piece.resize(static_cast<size_t>(std::min(kDigestedAtOnce, bytes - at)));
    receive_bytes(channel, piece);
    if (placed.valid()) placed.get();
    placed = std::async(std::launch::async, [&digests, to, at, all = std::span(piece)] {
      parallel_for(chunk_count(std::ssize(all)), [&](int64_t chunk, int /*slot*/) {
        const int64_t start = chunk * kChunkBytes;
        const auto values = all.subspan(start, std::min(kChunkBytes, std::ssize(all) - start));
        digests[at / kChunkBytes + chunk] = digest_of_chunk(values);
        std::copy(values.begin(), values.end(), to + at + start);
      });
    });
  }
  placed.get();
  return digests;
}

}  // namespace

Spill spill_for(const std::filesystem::path& bundle) {
  constexpr int64_t kBudget = int64_t{1} << 30;
  std::error_code ignored;
  return {kBudget,
          {std::filesystem::temp_directory_path(ignored), "/var/tmp",
           std::filesystem::absolute(bundle, ignored).parent_path()}};
}

std::optional<int64_t> offset_in(std::span<const std::byte> whole,
                                 std::span<const std::byte> part) {
  const int64_t start =
      reinterpret_cast<intptr_t>(part.data()) - reinterpret_cast<intptr_t>(whole.data());
  if (start < 0 || start + std::ssize(part) > std::ssize(whole)) return std::nullopt;
  return start;
}

Snapshot::Snapshot(Channel& channel, const SharedMemory& shared,
                   const std::vector<StoragePart>& parts) {
  const Timed timed("receiving from Python");
  for (const StoragePart& part : parts) {
    const int64_t bytes = part.end - part.first;
    Held& held = parts_[part.storage] = {part};
    if (part.shared_at >= 0) {
      held.data = shared.at(part.shared_at, bytes);
      held.digests = cpu_device().digest(held.data, bytes);
    } else {
      held.buffer = cpu_device().memory().allocate(bytes + kAlignment);
      held.data = held.buffer.get() + part.misalignment;
      held.digests = receive_and_digest(channel, held.data, bytes);
    }
  }
}

bool Snapshot::holds(const Tensor& tensor) const {
  const auto found = parts_.find(tensor.storage);
  if (found == parts_.end() || tensor.type.shape.size() > kMaxRank) return false;
  const StoragePart& part = found->second.part;
  const int64_t size = size_of(tensor.type.dtype);
  const int64_t count = extent(tensor.type.shape, tensor.strides);
  return count == 0 ||
         (tensor.offset * size >= part.first && (tensor.offset + count) * size <= part.end);
}

View Snapshot::view(const Tensor& tensor) const {
  if (!holds(tensor)) fail("'{}' lies outside the memory that Python sent", tensor.name);
  const Held& held = parts_.at(tensor.storage);
  const int64_t start = tensor.offset * size_of(tensor.type.dtype) - held.part.first;
  return make_view(held.data + (element_count(tensor.type.shape) == 0 ? 0 : start), tensor.type,
                   tensor.strides);
}

std::optional<Digested> Snapshot::chunks_around(std::span<const std::byte> bytes) const {
  for (const auto& [number, held] : parts_) {
    const int64_t size = held.part.end - held.part.first;
    const std::optional<int64_t> start = offset_in({held.data, held.data + size}, bytes);
    if (!start) continue;
    const int64_t first = *start / kChunkBytes;
    const int64_t end = chunk_count(*start + std::ssize(bytes));
    return Digested{
        {held.data + first * kChunkBytes, held.data + std::min(size, end * kChunkBytes)},
        {held.digests.begin() + first, held.digests.begin() + end}};
  }
  return std::nullopt;
}

int64_t Snapshot::gpu() const {
  for (const auto& [number, held] : parts_) {
    if (held.part.gpu >= 0) return held.part.gpu;
  }
  return -1;
}

Digested Snapshots::digested(std::span<const std::byte> bytes) const {
  for (const Snapshot* snapshot : {&before, &after}) {
    if (std::optional<Digested> chunks = snapshot->chunks_around(bytes)) return std::move(*chunks);
  }
  return {bytes, cpu_device().digest(bytes.data(), std::ssize(bytes))};
}

std::vector<uint64_t> Snapshots::digests_of(const Packed& values) const {
  Digested around = digested({values.data(), static_cast<size_t>(values.bytes())});
  return std::ssize(around.bytes) == values.bytes() ? std::move(around.digests) : values.digests();
}

}  // namespace firstdiff::pytorch
