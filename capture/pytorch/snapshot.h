// Parts of PyTorch's storages as they were at one moment, in host memory.
#pragma once

#include <map>

#include "capture/pytorch/messages.h"
#include "capture/pytorch/shared_memory.h"
#include "kernels/memory.h"
#include "kernels/view.h"

namespace firstdiff::pytorch {

class Snapshot {
 public:
  struct Held {
    StoragePart part;
    Buffer buffer;
    std::byte* data = nullptr;      ///< Of byte `first`, with the alignment that it had.
    std::vector<uint64_t> digests;  ///< Of its chunks.
  };

  Snapshot() = default;
  /// Reads the bytes that follow a message. Those that are shared last until the reply to the next
  /// operator.
  Snapshot(Channel& channel, const SharedMemory& shared, const std::vector<StoragePart>& parts);

  [[nodiscard]] const std::map<int64_t, Held>& parts() const { return parts_; }
  [[nodiscard]] bool holds(const Tensor& tensor) const;
  /// Throws unless it holds the tensor.
  [[nodiscard]] View view(const Tensor& tensor) const;

  /// The first GPU that any part was on, or -1.
  [[nodiscard]] int64_t gpu() const;

 private:
  std::map<int64_t, Held> parts_;
};

}  // namespace firstdiff::pytorch
