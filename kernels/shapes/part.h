// One output of a layer, as a layer of its own on some of the operands.
#pragma once

#include "kernels/core/backend.h"

namespace firstdiff {

struct Part {
  Layer layer;
  std::vector<int64_t> operands;  ///< For each of `inputs`, its position in the whole layer's.
  std::vector<View> inputs;       ///< They may omit the end of an axis, so offsets stay valid.

  /// The call is valid for as long as the part lives.
  [[nodiscard]] Call call(const View& output) const { return {&layer, inputs, {output}}; }
};

}  // namespace firstdiff
