#include "kernels/run/packed.h"

#include "kernels/core/digest.h"
#include "kernels/core/views.h"
#include "kernels/reference/element_verdict.h"

namespace firstdiff {

Packed::Packed(Device& device, const View& view) : Array(type_of(view)), device_(device) {
  if (is_contiguous(view)) {
    view_ = contiguous_view(view.data, type());
    return;
  }
  copy_ = device.memory().allocate(bytes());
  view_ = contiguous_view(copy_.get(), type());
  device.assign(view_, view);
}

void mark_unwritten(Device& device, const View& view) { fill_elements(device, view, kMarkerByte); }

void fill_elements(Device& device, const View& view, uint8_t byte) {
  const int64_t size = size_of(view.dtype);
  const Buffer marker = device.memory().allocate(size);
  device.memory().fill(marker.get(), byte, size);
  device.assign(
      view, {.data = marker.get(), .dtype = view.dtype, .rank = view.rank, .shape = view.shape});
}

uint64_t combined_digest(const TensorType& type, std::span<const uint64_t> digests) {
  uint64_t sum = digest_term(static_cast<uint64_t>(type.dtype), 0) +
                 digest_term(static_cast<uint64_t>(byte_count(type)), 1);
  for (int64_t index = 2; const uint64_t digest : digests) sum += digest_term(digest, index++);
  return sum;
}

}  // namespace firstdiff
