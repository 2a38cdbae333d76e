// Binding an op's kernel to the operands of a call.
#pragma once

#include "kernels/backend.h"
#include "kernels/device.h"
#include "kernels/op.h"

namespace firstdiff {

/// The arithmetic that an output of `dtype` is owed: float32 steps, or float64 for float64.
Arithmetic plain_arithmetic(DType dtype);

/// The operands of the stages' tables have their sizes, but no data yet.
Invocation bind(const Plan& plan, const Call& call, int output, const Arithmetic& arithmetic,
                bool judging);

/// Runs the stages. The invocation can be used for as long as the result is kept.
[[nodiscard]] std::vector<Buffer> fill_tables(Device& device, Invocation& invocation);

}  // namespace firstdiff
