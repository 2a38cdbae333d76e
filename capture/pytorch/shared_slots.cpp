#include "capture/pytorch/shared_slots.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/profile.h"
#include "kernels/core/views.h"
#include "kernels/cpu/upload.h"

namespace firstdiff::pytorch {
namespace {

constexpr int64_t kSlotCount = 8;
constexpr int64_t kSlotBytes = 8 << 20;
constexpr int64_t kAllSlotsBytes = kSlotCount * kSlotBytes;

}  // namespace

OwnedDescriptor SharedSlots::new_file() {
  OwnedDescriptor file = file_in_memory("firstdiff-slots");
  if (!file.is_open() || ftruncate(file.get(), kAllSlotsBytes) != 0) {
    fail("cannot share {} of memory with Python: {}", size_text(kAllSlotsBytes),
         system_error_text(errno));
  }
  return file;
}

SharedSlots::SharedSlots(Channel& channel, const OwnedDescriptor& file, Device& device)
    : channel_(channel), device_(device) {
  void* start = mmap(nullptr, kAllSlotsBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  mapping_ = {static_cast<std::byte*>(start),
              [](std::byte* used) { munmap(used, kAllSlotsBytes); }};
}

template <class Visit>
void SharedSlots::for_each_slot(int64_t bytes, const Visit& visit) {
  if (bytes > kAllSlotsBytes && !pinned_)
    pinned_ = device_.memory().pin({mapping_.get(), size_t{kAllSlotsBytes}});
  for (int64_t at = 0; at < bytes; at += kSlotBytes, ++piece_) {
    visit(at, std::span(mapping_.get() + piece_ % kSlotCount * kSlotBytes,
                        static_cast<size_t>(std::min(kSlotBytes, bytes - at))));
  }
}

void SharedSlots::wait_for_signal() {
  std::byte ignored{};
  receive_bytes(channel_, {&ignored, 1});
}

void SharedSlots::signal() { channel_.write_all(".", 1); }

void SharedSlots::send_blocks(const PreparedRequest& prepared) {
  const Timed timed("sending operands to Python");
  piece_ = 0;
  for (size_t i = 0; i < prepared.blocks().size(); ++i) {
    for_each_slot(prepared.blocks()[i].bytes, [&](int64_t at, std::span<std::byte> slot) {
      if (piece_ >= kSlotCount) wait_for_signal();
      device_.memory().download(slot, prepared.start_of_block(i) + at);
      signal();
    });
  }
}

void SharedSlots::receive_results(const std::vector<TensorType>& types,
                                  const std::vector<View>& views) {
  const Timed timed("receiving results from Python");
  int64_t pieces = 0;
  for (const TensorType& type : types) pieces += (byte_count(type) + kSlotBytes - 1) / kSlotBytes;
  piece_ = 0;
  for (size_t i = 0; i < types.size(); ++i) {
    const View& to = views.at(i);
    const int64_t bytes = byte_count(types[i]);
    const Buffer packed =
        !to.present() || is_contiguous(to) ? nullptr : device_.memory().allocate(bytes);
    std::byte* start = packed ? packed.get() : static_cast<std::byte*>(to.data);
    for_each_slot(bytes, [&](int64_t at, std::span<std::byte> slot) {
      wait_for_signal();
      if (to.present()) upload_verified(device_, start + at, slot);
      if (piece_ + kSlotCount < pieces) signal();
    });
    if (packed) device_.assign(to, contiguous_view(start, types[i]));
  }
}

}  // namespace firstdiff::pytorch
