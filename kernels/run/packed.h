// A view's elements as contiguous row-major bytes on its device.
#pragma once

#include "formats/core/array.h"
#include "kernels/core/device.h"

namespace firstdiff {

/// Copies only if the view is not contiguous already, so the view's memory must outlive it.
class Packed final : public Array {
 public:
  Packed(Device& device, const View& view);

  [[nodiscard]] const View& view() const { return view_; }
  [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(view_.data); }
  [[nodiscard]] int64_t bytes() const { return byte_count(type()); }
  [[nodiscard]] std::vector<uint64_t> digests() const { return device_.digest(data(), bytes()); }

  void read(int64_t offset, std::span<std::byte> out) const override {
    device_.memory().download(out, data() + offset);
  }

 private:
  Device& device_;
  Buffer copy_;
  View view_;
};

/// Fills the view's elements, and nothing between them, with one byte.
void fill_elements(Device& device, const View& view, uint8_t byte);

/// Fills them with kMarkerByte.
void mark_unwritten(Device& device, const View& view);

/// One digest for a whole tensor, from its dtype and its chunks' digests.
uint64_t combined_digest(const TensorType& type, std::span<const uint64_t> digests);

}  // namespace firstdiff
