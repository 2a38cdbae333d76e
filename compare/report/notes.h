// The notes of a report: its own, and those that follow from its layers and stacks.
#pragma once

#include <string>
#include <vector>

#include "compare/result/report.h"

namespace firstdiff {

/// Every note in full.
std::vector<std::string> all_notes(const Report& report);

/// The notes for a person. Errors are cut short, nothing is repeated that a section says, and what
/// is said of both sides is said once.
std::vector<std::string> short_notes(const Report& report);

}  // namespace firstdiff
