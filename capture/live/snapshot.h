// The parts of PyTorch's storages that one operator uses, as they were at one moment.
#pragma once

#include <map>
#include <optional>

#include "capture/live/descriptions.h"
#include "capture/live/summaries.h"

namespace firstdiff::live {

/// The axes that are longer than 1, as (stride, size), innermost first.
std::vector<std::pair<int64_t, int64_t>> axes_by_stride(const Tensor& view);

/// Views name their storages by LiveStorage::number here. Memory is copied only where it is about
/// to be written, and the rest must stay as it is for as long as the snapshot is used.
class Snapshot {
 public:
  /// The bytes [first, end) of a storage, in whole chunks.
  struct Part {
    LiveStorage storage;
    int64_t first = 0;
    int64_t end = 0;
    Device* device = nullptr;
    std::byte* data = nullptr;  ///< Points to byte `first`.
    Buffer copy;
    std::vector<uint64_t> digests;  ///< One for each chunk, after take_digests().

    [[nodiscard]] PlacedView bytes() const;
  };

  /// Widens the storage's part to hold the view. Throws if it reaches beyond the storage.
  void include(const LiveStorage& storage, const Tensor& view);
  /// Call this after include(). It copies the parts of these storages, and any that are misaligned.
  void freeze(const std::vector<int64_t>& copied);
  void take_digests(Summaries& summaries);

  [[nodiscard]] const std::map<int64_t, Part>& parts() const { return parts_; }
  [[nodiscard]] bool holds(const Tensor& tensor) const;
  /// Throws unless it holds the tensor.
  [[nodiscard]] PlacedView view(const Tensor& tensor) const;

  /// The first GPU that any part was on, or -1.
  [[nodiscard]] int64_t gpu() const;

 private:
  std::map<int64_t, Part> parts_;
};

/// The first element of the storage that changed although it lies outside `written`. Empty unless
/// both snapshots hold the view, and for a view whose rows overlap or interleave.
std::optional<int64_t> first_change_outside(const Snapshot& before, const Snapshot& after,
                                            const Tensor& written);

/// The view itself if it is on the host, and otherwise the same view of a copy that `copies` owns.
View on_host(const PlacedView& placed, std::vector<Buffer>& copies);

}  // namespace firstdiff::live
