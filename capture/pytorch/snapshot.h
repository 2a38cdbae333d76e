// Parts of PyTorch's storages as they were at one moment, in host memory.
#pragma once

#include <algorithm>
#include <map>
#include <optional>

#include "capture/pytorch/messages.h"
#include "capture/pytorch/shared_memory.h"
#include "kernels/cpu/spill.h"
#include "kernels/run/packed.h"

namespace firstdiff::pytorch {

/// While the result lives, snapshots and their copies go to temporary files once they are large.
Spill spill_for(const std::filesystem::path& bundle);

/// Where `part` starts, if it lies within `whole`.
std::optional<int64_t> offset_in(std::span<const std::byte> whole, std::span<const std::byte> part);

/// The axes that are longer than 1, as (stride, size), innermost first.
std::vector<std::pair<int64_t, int64_t>> axes_by_stride(const Tensor& view);

/// Host memory, and the digests of its chunks.
struct Digested {
  std::span<const std::byte> bytes;
  std::vector<uint64_t> digests;
};

class Snapshot {
 public:
  struct Held {
    StoragePart part;
    Buffer buffer;
    std::byte* data = nullptr;      ///< Points to byte `first`, and has the original alignment.
    std::vector<uint64_t> digests;  ///< One for each chunk.
  };

  Snapshot() = default;
  /// Reads the bytes that follow a message. Bytes in the shared memory stay valid only until the
  /// reply to the next operator.
  Snapshot(Channel& channel, const SharedMemory& shared, const std::vector<StoragePart>& parts);

  [[nodiscard]] const std::map<int64_t, Held>& parts() const { return parts_; }
  [[nodiscard]] bool holds(const Tensor& tensor) const;
  /// Throws unless it holds the tensor.
  [[nodiscard]] View view(const Tensor& tensor) const;

  /// The whole chunks in which these bytes lie, if it holds them.
  [[nodiscard]] std::optional<Digested> chunks_around(std::span<const std::byte> bytes) const;

  /// The first GPU that any part was on, or -1.
  [[nodiscard]] int64_t gpu() const;

 private:
  std::map<int64_t, Held> parts_;
};

/// The memory of one operator.
struct Snapshots {
  Snapshot before;
  Snapshot after;

  /// Reuses the digests of the chunks around these bytes if a snapshot has them, or else hashes.
  [[nodiscard]] Digested digested(std::span<const std::byte> bytes) const;
  [[nodiscard]] std::vector<uint64_t> digests_of(const Packed& values) const;
  /// The first element of the storage that changed although it lies outside `written`. Empty unless
  /// both snapshots hold the view, and for a view whose rows overlap or interleave.
  [[nodiscard]] std::optional<int64_t> first_change_outside(const Tensor& written) const;
  [[nodiscard]] int64_t gpu() const { return std::max(before.gpu(), after.gpu()); }
};

}  // namespace firstdiff::pytorch
