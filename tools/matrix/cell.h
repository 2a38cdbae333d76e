// Making cells, and telling which share a card or a stack.
#pragma once

#include "tools/matrix/matrix.h"

namespace firstdiff {

/// Fills in everything that a report tells, which excludes the node, device and stack name.
Cell cell_of(const Report& report, FailOn fail_on);

Cell skipped_cell(std::string node, std::string file, std::string why);
Cell missing_gpus(std::string node, int64_t listed, int64_t found);

/// A key that the cells of one card share. A file that names no node counts as its own card.
std::string card_key(const Cell& cell);

/// A key that cells share if their stack, driver, variables and options are all the same.
std::string software_key(const Cell& cell);

int64_t count_distinct(const CellGroup& cells, std::string (*key)(const Cell&));

}  // namespace firstdiff
