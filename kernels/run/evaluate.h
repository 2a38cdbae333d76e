// Running a layer with firstdiff's own kernel.
#pragma once

#include "kernels/core/backend.h"
#include "kernels/core/device.h"

namespace firstdiff {

/// Computes every output from the op's definition in float64, rounding once. It serves any op of
/// the catalog, with any strides, and outputs may overwrite operands.
Launch evaluate(Device& device, const Call& call);

/// The call with each input that an output overlaps replaced by a copy, which `copies` then owns.
Call with_inputs_preserved(Memory& memory, Call call, std::vector<Buffer>& copies);

}  // namespace firstdiff
