// Judges a layer whose operands are on the host. Large layers are judged on a GPU if possible.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "capture/pytorch/operand_uploader.h"
#include "formats/core/note.h"
#include "kernels/core/backend.h"
#include "kernels/core/device.h"

namespace firstdiff::pytorch {

class RecordingReferee {
 public:
  explicit RecordingReferee(std::span<std::byte> shared_memory) : shared_memory_(shared_memory) {}

  /// A GPU that cannot be used gets a line in `notes`.
  Finding judge(const Call& whole, const Snapshots& memory, Notes& notes);

  /// Whether judging takes so much of a GPU's memory that the script must not go on meanwhile.
  static bool needs_script_paused(const Call& whole, const Snapshots& memory);

 private:
  struct GpuState {
    std::shared_ptr<Device> device;
    OperandUploader uploader;
  };
  std::span<std::byte> shared_memory_;
  std::map<int64_t, std::optional<GpuState>> gpus_;  ///< Empty for a GPU that has failed.
};

}  // namespace firstdiff::pytorch
