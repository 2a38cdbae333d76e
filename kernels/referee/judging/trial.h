// Judging one output: holding the evidence against each row of the table of explanations in turn.
#pragma once

#include "formats/core/findings.h"
#include "kernels/referee/evidence/evidence.h"
#include "kernels/referee/judging/row_result.h"

namespace firstdiff {

/// Without `tiles`, products are judged by their plain definition. `rows` may be null. Throws
/// Unconfirmed.
Finding try_output(const Circumstances& layer, bool tiles, RowResults* rows);

/// The rules by which a trial ends up judging an output, and its scan under them.
struct Standard {
  Arithmetic arithmetic;
  Tally tally;
};
Standard standard_for(Device& device, const Plan& plan, const Call& call, int output,
                      Method method);

}  // namespace firstdiff
