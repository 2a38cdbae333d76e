// Judging a layer whose operands are on the host: on a GPU where that pays and can be done.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "capture/pytorch/operand_uploader.h"
#include "formats/core/note.h"
#include "kernels/core/backend.h"
#include "kernels/core/device.h"

namespace firstdiff::pytorch {

class RoamingReferee {
 public:
  explicit RoamingReferee(std::span<std::byte> shared_memory) : shared_memory_(shared_memory) {}

  /// A GPU that cannot be used gets a line in `notes`.
  Finding judge(const Call& whole, const Snapshots& memory, Notes& notes);

  /// Whether judging takes so much of a GPU's memory that the script must not go on meanwhile.
  static bool crowds_the_script(const Call& whole, const Snapshots& memory);

 private:
  struct Bench {
    std::shared_ptr<Device> device;
    OperandUploader uploader;
  };
  std::span<std::byte> shared_memory_;
  std::map<int64_t, std::optional<Bench>> gpus_;  ///< Empty for one that has failed.
};

}  // namespace firstdiff::pytorch
