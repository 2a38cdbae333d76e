// Judging one output, by testing the evidence against each row of the table of explanations.
#pragma once

#include "formats/core/findings.h"
#include "kernels/referee/evidence/evidence.h"
#include "kernels/referee/judging/row_result.h"

namespace firstdiff {

/// Without `tiles`, products are judged element by element. `rows` may be null. Throws
/// UnconfirmedScan.
Finding explain_output(const LayerFacts& layer, bool tiles, RowResults* rows);

/// The arithmetic by whose bounds an output is judged in the end, and its scan under them.
struct AppliedBounds {
  Arithmetic arithmetic;
  ErrorStatistics statistics;
};
AppliedBounds applied_bounds_for(Device& device, const Plan& plan, const Call& call, int output,
                                 Method method);

}  // namespace firstdiff
