// Bringing a recorded operator's operands back to a GPU, for the referee.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "capture/pytorch/snapshot.h"
#include "kernels/core/backend.h"
#include "kernels/core/device.h"

namespace firstdiff::pytorch {

/// Pins the parts of the shared memory that it reads, so that the CPU need not copy them first.
class OperandUploader {
 public:
  static constexpr int64_t kPinnedBlock = 16 << 20;

  struct Copies {
    Call call;
    std::vector<Buffer> buffers;
  };

  /// The device and the memory must outlive the uploader.
  OperandUploader(Device& device, std::span<std::byte> shared_memory)
      : device_(device), shared_memory_(shared_memory) {}

  /// The operands may lie anywhere on the host. Throws CorruptTransfer if an upload is corrupted.
  Copies copy(const Call& call, const Snapshots& memory);

 private:
  void upload(std::byte* to, std::span<const std::byte> from);

  Device& device_;
  std::span<std::byte> shared_memory_;
  std::map<int64_t, Buffer> pinned_;  ///< By block. Null if the driver refused to pin it.
};

}  // namespace firstdiff::pytorch
