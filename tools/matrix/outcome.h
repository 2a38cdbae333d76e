// Which cells agree, and what they come to.
#pragma once

#include "tools/matrix/matrix.h"

namespace firstdiff {

/// Those that fail, then those that were skipped, then those that pass; the largest first in each.
std::vector<CellGroup> groups_of(const Matrix& matrix);

Verdict overall_verdict(const Matrix& matrix);

/// 0 only if there are cells, and each ran and passed.
int exit_code(const Matrix& matrix);

}  // namespace firstdiff
