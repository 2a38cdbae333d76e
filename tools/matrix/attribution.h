// Whether a fault follows the card, the stack or neither.
#pragma once

#include "tools/matrix/matrix.h"

namespace firstdiff {

/// Each failing cell is in one finding. A cell that was skipped is evidence of nothing.
std::vector<MatrixFinding> findings_of(const Matrix& matrix);

/// "card", "node", "stack", "model", "neither" or "unknown".
std::string what_it_follows(FaultPattern pattern);

}  // namespace firstdiff
