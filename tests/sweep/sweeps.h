// The two ways in which the referee can be wrong, counted. Each prints a table.
#pragma once

#include "tests/sweep/cases.h"

namespace firstdiff::sweep {

/// Runs random layers, convolutions once with each algorithm, and judges each result twice: knowing
/// the algorithm, and as another runtime's recording. Returns whether there was no objection.
bool count_false_alarms(Backend& backend, CaseMaker& maker, int64_t layers);

/// Puts a fault into one side of a capture and replay. Returns whether 99% of those above 30 times
/// the likely error, in direct algorithms, were named with their layer, side and an element.
bool count_found_faults(Backend& backend, CaseMaker& maker, int64_t faults);

}  // namespace firstdiff::sweep
