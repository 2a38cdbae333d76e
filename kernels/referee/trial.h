// Judging one output: trying hypotheses, and describing a failure.
#pragma once

#include <exception>

#include "formats/findings.h"
#include "kernels/backend.h"
#include "kernels/device.h"

namespace firstdiff {

struct Plan;

/// The fast referee's result does not hold up on the CPU, element by element.
struct Unconfirmed : std::exception {};

/// Without `tiles`, products are judged by their plain definition. Throws Unconfirmed.
Finding try_output(Device& device, const Plan& plan, const Call& call, int output, Method method,
                   bool tiles);

}  // namespace firstdiff
