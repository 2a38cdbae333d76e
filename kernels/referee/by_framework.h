// Judging an opaque layer by its framework's float64 results (docs/pytorch.md has the allowance).
#pragma once

#include "formats/array.h"
#include "kernels/backend.h"
#include "kernels/device.h"

namespace firstdiff {

/// How far the framework is to move the inputs, relatively, to show how much that matters.
double jitter_for(const Call& call);

/// `references` has, for each output that is not undefined: the result; and for floats, two more
/// from moved inputs.
Finding judge_by_framework(Device& device, const Call& call,
                           const std::vector<ArrayPtr>& references);

}  // namespace firstdiff
