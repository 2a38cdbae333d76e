// Phrases that the text and the JSON of `matrix` share. None is sanitized yet.
#pragma once

#include "tools/matrix/matrix.h"

namespace firstdiff {

/// "n3 cuda:1", or "cuda:1" if all cells ran here. Without a node, it is the cell's file.
std::string card_text(const Matrix& matrix, const Cell& cell);

/// Lists up to `most` distinct names, and says how many more there are.
std::string some_of(const std::vector<std::string>& names, size_t most);

/// "unstable, on that card alone: hardware suspected".
std::string finding_text(const MatrixFinding& finding);

/// A command or a piece of advice; empty if there is none.
std::string step_after(const Matrix& matrix, const MatrixFinding& finding);

/// The matrix's own notes, and those that follow from its cells.
std::vector<std::string> matrix_notes(const Matrix& matrix);

}  // namespace firstdiff
