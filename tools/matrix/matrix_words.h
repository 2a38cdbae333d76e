// Phrases that the text and the JSON of `matrix` share. None is inert yet.
#pragma once

#include "tools/matrix/matrix.h"

namespace firstdiff {

/// "n3 cuda:1", or "cuda:1" if this machine ran all; or else its file.
std::string card_text(const Matrix& matrix, const Cell& cell);

/// The first few, and how many more there are. Each is named once.
std::string some_of(const std::vector<std::string>& names, size_t most);

/// "unstable, on that card alone: hardware suspected".
std::string finding_text(const MatrixFinding& finding);

/// A command or a piece of advice; empty if there is none.
std::string step_after(const Matrix& matrix, const MatrixFinding& finding);

/// Its own notes, and those that follow from its cells.
std::vector<std::string> matrix_notes(const Matrix& matrix);

}  // namespace firstdiff
