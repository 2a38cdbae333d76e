// Binding an op's kernel to the operands of a call.
#pragma once

#include "kernels/core/backend.h"
#include "kernels/core/device.h"
#include "kernels/shapes/op.h"

namespace firstdiff {

/// The arithmetic that an output of `dtype` requires: float32 steps, or float64 for float64.
Arithmetic plain_arithmetic(DType dtype);

/// The operands of the stages' tables have their sizes, but no data yet.
Invocation bind(const Plan& plan, const Call& call, int output, const Arithmetic& arithmetic,
                bool judging);

/// Runs the stages and then `work`. If the op SplitsIntoLines and its tables have over `most_rows`
/// in all, that is done for one part of the output at a time. 0 picks a limit for the device.
void with_tables(Device& device, Invocation invocation,
                 const std::function<void(const Invocation&)>& work, int64_t most_rows = 0);

}  // namespace firstdiff
