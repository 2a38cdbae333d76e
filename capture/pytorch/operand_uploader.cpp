#include "capture/pytorch/operand_uploader.h"

#include "base/profile.h"
#include "kernels/core/views.h"
#include "kernels/cpu/upload.h"

namespace firstdiff::pytorch {

void OperandUploader::upload(std::byte* to, std::span<const std::byte> from) {
  const std::optional<int64_t> start = offset_in(shared_memory_, from);
  if (!start) return device_.memory().upload(to, from);
  for (int64_t done = 0; done < std::ssize(from);) {
    const int64_t block = (*start + done) / kPinnedBlock;
    const std::span<std::byte> rest = shared_memory_.subspan(block * kPinnedBlock);
    if (!pinned_.contains(block))
      pinned_[block] = device_.memory().pin(rest.first(std::min(kPinnedBlock, std::ssize(rest))));
    const int64_t end = std::min(std::ssize(from), (block + 1) * kPinnedBlock - *start);
    device_.memory().upload(to + done, from.subspan(done, end - done));
    done = end;
  }
}

OperandUploader::Copies OperandUploader::copy(const Call& call, const Snapshots& memory) {
  const Timed timed("loading tensors");
  Copies copies{call, {}};
  for (auto* views : {&copies.call.inputs, &copies.call.outputs}) {
    for (View& view : *views) {
      if (!view.present()) continue;
      const auto* data = static_cast<const std::byte*>(view.data);
      const auto [bytes, digests] = memory.digested({data, static_cast<size_t>(reach_of(view))});
      std::byte* copy =
          copies.buffers.emplace_back(device_.memory().allocate(std::ssize(bytes))).get();
      upload(copy, bytes);
      verify_upload(device_, copy, std::ssize(bytes), digests);
      view.data = copy + (data - bytes.data());
    }
  }
  return copies;
}

}  // namespace firstdiff::pytorch
