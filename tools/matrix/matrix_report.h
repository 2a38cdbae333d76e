// What `matrix` prints.
#pragma once

#include "tools/matrix/matrix.h"

namespace firstdiff {

/// The text fills about one screen, however many cells there are.
std::string render_matrix_text(const Matrix& matrix);

/// The JSON has every cell. docs/reference/matrix.md lists the keys.
std::string render_matrix_json(const Matrix& matrix);

}  // namespace firstdiff
