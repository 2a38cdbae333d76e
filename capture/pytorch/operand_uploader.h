// Bringing a recorded operator's operands back to a GPU, for the referee.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "capture/pytorch/snapshot.h"
#include "kernels/core/backend.h"
#include "kernels/core/device.h"

namespace firstdiff::pytorch {

/// Pins as much of the shared memory as it comes to read, so that no core copies it first.
class OperandUploader {
 public:
  static constexpr int64_t kPinnedBlock = 16 << 20;

  struct Copies {
    Call call;
    std::vector<Buffer> buffers;
  };

  /// Both must outlive it.
  OperandUploader(Device& device, std::span<std::byte> shared_memory)
      : device_(device), shared_memory_(shared_memory) {}

  /// The operands may lie anywhere on the host. Throws DeviceFault if one changes on its way.
  Copies copy(const Call& call, const Snapshots& memory);

 private:
  void upload(std::byte* to, std::span<const std::byte> from);

  Device& device_;
  std::span<std::byte> shared_memory_;
  std::map<int64_t, Buffer> pinned_;  ///< By block; null for one that was refused.
};

}  // namespace firstdiff::pytorch
