#include "capture/pytorch/snapshot.h"

#include <cstring>
#include <future>

#include "base/parallel.h"
#include "base/profile.h"
#include "kernels/core/views.h"
#include "kernels/cpu/cpu_device.h"

namespace firstdiff::pytorch {
namespace {

/// Touching new pages, above all a file's, costs more than reading the socket. So all cores copy
/// one piece into place while the next arrives.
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

/// Calls visit(first, end) for each run of adjacent elements, in rising order. The axes are nested.
template <class Visit>
void for_each_run(std::span<const std::pair<int64_t, int64_t>> axes, int64_t first, int64_t length,
                  const Visit& visit) {
  if (axes.empty()) return visit(first, first + length);
  const auto [stride, size] = axes.back();
  for (int64_t i = 0; i < size; ++i)
    for_each_run(axes.first(axes.size() - 1), first + i * stride, length, visit);
}

}  // namespace

std::vector<std::pair<int64_t, int64_t>> axes_by_stride(const Tensor& view) {
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (size_t axis = 0; axis < view.strides.size(); ++axis) {
    if (view.type.shape[axis] > 1 && view.strides[axis] > 0)
      axes.emplace_back(view.strides[axis], view.type.shape[axis]);
  }
  std::ranges::sort(axes);
  return axes;
}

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

std::optional<int64_t> Snapshots::first_change_outside(const Tensor& written) const {
  if (element_count(written.type.shape) == 0 || !before.holds(written) || !after.holds(written))
    return std::nullopt;
  const Snapshot::Held& old = before.parts().at(written.storage);
  const Snapshot::Held& now = after.parts().at(written.storage);
  const auto axes = axes_by_stride(written);
  size_t within_run = 0;
  int64_t length = 1;
  for (int64_t reach = 1; const auto& [stride, size] : axes) {
    if (stride < reach) return std::nullopt;
    reach += (size - 1) * stride;
    if (stride != length) continue;
    length = reach;
    ++within_run;
  }
  const int64_t size = size_of(written.type.dtype);
  int64_t done = std::max(old.part.first, now.part.first);
  std::optional<int64_t> found;
  const auto compare_up_to = [&](int64_t end) {
    const std::byte* was = old.data + (done - old.part.first);
    const std::byte* is = now.data + (done - now.part.first);
    if (found || end <= done || std::memcmp(was, is, static_cast<size_t>(end - done)) == 0) return;
    found = (done + (std::mismatch(was, was + (end - done), is).first - was)) / size;
  };
  for_each_run(std::span(axes).subspan(within_run), written.offset, length,
               [&](int64_t first, int64_t end) {
                 compare_up_to(first * size);
                 done = end * size;
               });
  compare_up_to(std::min(old.part.end, now.part.end));
  return found;
}

}  // namespace firstdiff::pytorch
