// Judging one output: trying hypotheses, and describing a failure.
#pragma once

#include <exception>

#include "formats/findings.h"
#include "kernels/backend.h"
#include "kernels/device.h"
#include "kernels/reference/ruling.h"

namespace firstdiff {

struct Plan;

/// The fast referee's result does not hold up on the CPU, element by element.
struct Unconfirmed : std::exception {};

/// Without `tiles`, products are judged by their plain definition. Throws Unconfirmed.
Finding try_output(Device& device, const Plan& plan, const Call& call, int output, Method method,
                   bool tiles);

/// The rules by which a trial ends up judging an output, and its scan under them.
struct Standard {
  Arithmetic arithmetic;
  Tally tally;
};
Standard standard_for(Device& device, const Plan& plan, const Call& call, int output,
                      Method method);

/// Judges every element. `failures` is as in Invocation. Throws Unconfirmed.
Tally scan_output(Device& device, const Plan& plan, const Call& call, int output,
                  const Arithmetic& arithmetic, uint32_t* failures, bool tiles);

}  // namespace firstdiff
