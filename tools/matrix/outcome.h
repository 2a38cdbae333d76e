// Grouping the cells that agree, and the verdict of the whole matrix.
#pragma once

#include "tools/matrix/matrix.h"

namespace firstdiff {

/// Failing groups come first, then skipped and then passing ones, each by falling size.
std::vector<CellGroup> groups_of(const Matrix& matrix);

Verdict overall_verdict(const Matrix& matrix);

/// Returns 0 only if there are cells, and each ran and passed.
int exit_code(const Matrix& matrix);

}  // namespace firstdiff
