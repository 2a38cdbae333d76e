// Moving chunks between files and a device, on all cores and through pinned memory.
#pragma once

#include <vector>

#include "formats/bundle/bundle.h"
#include "formats/import/model/model.h"
#include "kernels/run/packed.h"

namespace firstdiff {

class Transfer {
 public:
  explicit Transfer(Device& device) : device_(device) {}

  [[nodiscard]] Device& device() const { return device_; }

  /// Copies the given chunks of `from` to the same places after `to`, and returns their digests as
  /// they were on the host.
  std::vector<uint64_t> upload(const Array& from, std::byte* to,
                               const std::vector<int64_t>& chunks);

  /// Fills a view of any strides and dtype, and returns the digests of `from`. Throws DeviceFault
  /// if the values on the device are not those that were sent.
  std::vector<uint64_t> load(const View& to, const Array& from);

  /// Fills the view from a recipe, which is generated in `dtype` and then converted.
  std::vector<uint64_t> load(const View& to, const Recipe& recipe, DType dtype);

  /// The chunks for a BundleWriter. Each thread compresses one chunk while others download theirs.
  ChunkSource chunks_of(const Packed& packed);

 private:
  void allocate_staging();
  template <class Fill>
  std::vector<uint64_t> load_through(const View& to, DType dtype, const Fill& fill);

  Device& device_;
  Buffer staging_;  ///< One chunk per thread.
};

/// Fills the view with the values of one of a model's sources, and returns their digests.
std::vector<uint64_t> load_source(const Model& model, const Source& source, Transfer& transfer,
                                  const View& to);

}  // namespace firstdiff
