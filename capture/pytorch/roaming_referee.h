// Judging a layer whose operands are on the host: on a GPU where that pays and can be done.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "capture/transfer.h"
#include "kernels/backend.h"
#include "kernels/device.h"

namespace firstdiff::pytorch {

class RoamingReferee {
 public:
  /// `gpu` is where the layer ran, or -1. A GPU that cannot be used gets a line in `notes`.
  Finding judge(const Call& whole, int64_t gpu, std::vector<std::string>& notes);

 private:
  struct Bench {
    std::shared_ptr<Device> device;
    Transfer transfer{*device};
  };
  std::map<int64_t, std::optional<Bench>> gpus_;  ///< Empty for one that has failed.
};

}  // namespace firstdiff::pytorch
