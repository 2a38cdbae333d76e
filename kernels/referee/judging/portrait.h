// Drawing an output's errors by the rules that its trial used. No verdict comes from here.
#pragma once

#include <memory>
#include <span>

#include "kernels/core/backend.h"
#include "kernels/core/device.h"
#include "kernels/referee/judging/picture.h"

namespace firstdiff {

/// Whether the referee has a float64 result of its own for the layer.
bool can_portray(const Layer& layer);

/// One output that is neither empty nor undefined. Any call may throw Unconfirmed.
class Portrait {
 public:
  /// Scans the output as judge() does. The call's layer and memory must outlive it.
  Portrait(Device& device, const Call& whole, Method method, int64_t output);
  Portrait(const Portrait&) = delete;
  Portrait& operator=(const Portrait&) = delete;
  ~Portrait();

  /// The worst of the failing elements, or else the noisiest.
  RatedElement worst();

  /// The failures and the histogram cover every element, on the device. The ratios come from the
  /// CPU, which takes one failing element of each cell before it takes any other.
  ErrorPicture picture(const Grid& grid, std::span<const int64_t> positions);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace firstdiff
