#include "capture/live/snapshot.h"

#include <algorithm>
#include <cstring>

#include "capture/live/guest.h"
#include "kernels/core/backend.h"
#include "kernels/core/views.h"
#include "kernels/cpu/cpu_device.h"

namespace firstdiff::live {
namespace {

/// Calls visit(first, end) for each run of adjacent elements, in rising order. The axes are nested.
template <class Visit>
void for_each_run(std::span<const std::pair<int64_t, int64_t>> axes, int64_t first, int64_t length,
                  const Visit& visit) {
  if (axes.empty()) return visit(first, first + length);
  const auto [stride, size] = axes.back();
  for (int64_t i = 0; i < size; ++i)
    for_each_run(axes.first(axes.size() - 1), first + i * stride, length, visit);
}

/// The copy stays on the part's device, unless that has no room.
void copy_part(Snapshot::Part& part) {
  const int64_t bytes = part.end - part.first;
  Memory& from = part.device->memory();
  try {
    part.copy = from.allocate(bytes + kAlignment);
    from.copy(part.copy.get() + part.storage.misalignment, part.data, bytes);
  } catch (const OutOfMemory&) {
    if (from.is_host()) throw;
    part.device = &cpu_device();
    part.copy = part.device->memory().allocate(bytes + kAlignment);
    from.download({part.copy.get() + part.storage.misalignment, static_cast<size_t>(bytes)},
                  part.data);
  }
  part.data = part.copy.get() + part.storage.misalignment;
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

View on_host(const PlacedView& placed, std::vector<Buffer>& copies) {
  View view = placed.view;
  if (!view.present() || placed.device->memory().is_host()) return view;
  const int64_t bytes = reach_of(view);
  std::byte* copy = copies.emplace_back(cpu_device().memory().allocate(bytes)).get();
  placed.device->memory().download({copy, static_cast<size_t>(bytes)}, view.data);
  view.data = copy;
  return view;
}

PlacedView Snapshot::Part::bytes() const {
  return {device, contiguous_view(data, {DType::kUInt8, {end - first}})};
}

void Snapshot::include(const LiveStorage& storage, const Tensor& view) {
  Part& part = parts_.try_emplace(storage.number, Part{storage}).first->second;
  auto [first, end] = byte_range(view);
  if (first == end) return;
  if (storage.address == nullptr) fail<Unsupported>("a tensor does not hold its values in memory");
  if (end > storage.bytes) fail<Unsupported>("a tensor reaches beyond its storage");
  first = first / kChunkBytes * kChunkBytes;
  part.first = part.end == 0 ? first : std::min(part.first, first);
  part.end = std::max(part.end, std::min(chunk_count(end) * kChunkBytes, storage.bytes));
}

void Snapshot::freeze(const std::vector<int64_t>& copied) {
  for (auto& [number, part] : parts_) {
    part.device = &guest_device(part.storage.gpu, part.storage.stream);
    part.data = part.storage.address + part.first;
    const auto address = reinterpret_cast<intptr_t>(part.storage.address);
    // An empty operand needs an address too.
    if (address % kAlignment != part.storage.misalignment || part.data == nullptr ||
        std::ranges::count(copied, number) > 0) {
      copy_part(part);
    }
  }
}

void Snapshot::take_digests(Summaries& summaries) {
  for (const auto& [number, part] : parts_) summaries.want(part.bytes());
  for (auto& [number, part] : parts_) part.digests = summaries.of(part.bytes()).digests;
}

bool Snapshot::holds(const Tensor& tensor) const {
  const auto found = parts_.find(tensor.storage);
  if (found == parts_.end() || tensor.type.shape.size() > kMaxRank) return false;
  const auto [first, end] = byte_range(tensor);
  return first == end || (first >= found->second.first && end <= found->second.end);
}

PlacedView Snapshot::view(const Tensor& tensor) const {
  if (!holds(tensor)) fail("'{}' lies outside the memory of the operands", tensor.name);
  const Part& part = parts_.at(tensor.storage);
  const int64_t start = tensor.offset * size_of(tensor.type.dtype) - part.first;
  return {part.device, make_view(part.data + (element_count(tensor.type.shape) == 0 ? 0 : start),
                                 tensor.type, tensor.strides)};
}

int64_t Snapshot::gpu() const {
  for (const auto& [number, part] : parts_) {
    if (part.storage.gpu >= 0) return part.storage.gpu;
  }
  return -1;
}

std::optional<int64_t> first_change_outside(const Snapshot& before, const Snapshot& after,
                                            const Tensor& written) {
  if (element_count(written.type.shape) == 0 || !before.holds(written) || !after.holds(written))
    return std::nullopt;
  const Snapshot::Part& old = before.parts().at(written.storage);
  const Snapshot::Part& now = after.parts().at(written.storage);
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
  if (length * size == old.end - old.first) return std::nullopt;
  std::vector<Buffer> copies;
  const auto* old_bytes = static_cast<const std::byte*>(on_host(old.bytes(), copies).data);
  const auto* new_bytes = static_cast<const std::byte*>(on_host(now.bytes(), copies).data);
  int64_t done = std::max(old.first, now.first);
  std::optional<int64_t> found;
  const auto compare_up_to = [&](int64_t end) {
    const std::byte* was = old_bytes + (done - old.first);
    const std::byte* is = new_bytes + (done - now.first);
    if (found || end <= done || std::memcmp(was, is, static_cast<size_t>(end - done)) == 0) return;
    found = (done + (std::mismatch(was, was + (end - done), is).first - was)) / size;
  };
  for_each_run(std::span(axes).subspan(within_run), written.offset, length,
               [&](int64_t first, int64_t end) {
                 compare_up_to(first * size);
                 done = end * size;
               });
  compare_up_to(std::min(old.end, now.end));
  return found;
}

}  // namespace firstdiff::live
