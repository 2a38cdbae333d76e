// Making cells, and telling which share a card or a stack.
#pragma once

#include "tools/matrix/matrix.h"

namespace firstdiff {

/// What a replay says of itself: all but its node, its device and its stack's name.
Cell cell_of(const Report& report, FailOn fail_on);

Cell skipped_cell(std::string node, std::string file, std::string why);
Cell missing_gpus(std::string node, int64_t listed, int64_t found);

/// The same for the cells of one card. A file that names no node counts as a card of its own.
std::string card_key(const Cell& cell);

/// The same for cells whose stack, driver, variables and options are all the same.
std::string software_key(const Cell& cell);

/// How many different keys the cells have.
int64_t count_distinct(const CellGroup& cells, std::string (*key)(const Cell&));

}  // namespace firstdiff
