// One output of a layer, computed by another op.
#pragma once

#include "kernels/core/backend.h"

namespace firstdiff {

/// One output of a layer, as a layer of its own on some of the operands.
struct Part {
  Layer layer;
  std::vector<int64_t> operands;  ///< For each of `inputs`, its position in the whole layer's.
  std::vector<View> inputs;       ///< They may leave off the end of an axis, which keeps offsets.

  /// Valid for as long as the part.
  [[nodiscard]] Call call(const View& output) const { return {&layer, inputs, {output}}; }
};

}  // namespace firstdiff
