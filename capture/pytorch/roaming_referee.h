// Judging a layer whose operands are on the host: on a GPU where that pays and can be done.
#pragma once

#include <map>
#include <memory>

#include "kernels/backend.h"
#include "kernels/device.h"

namespace firstdiff::pytorch {

class RoamingReferee {
 public:
  /// `gpu` is where the layer ran, or -1. A GPU that cannot be used gets a line in `notes`.
  Finding judge(const Call& whole, int64_t gpu, std::vector<std::string>& notes);

 private:
  std::map<int64_t, std::shared_ptr<Device>> gpus_;  ///< Null for one that has failed.
};

}  // namespace firstdiff::pytorch
