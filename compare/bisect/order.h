// Putting stacks in the order of their versions.
#pragma once

#include "compare/bisection.h"

namespace firstdiff {

/// The components that all of these have a version of.
std::vector<std::string> shared_components(const std::vector<Versions>& stacks);

/// The positions, the oldest first. Ties stay as they were.
std::vector<size_t> version_order(const std::vector<Versions>& stacks);

}  // namespace firstdiff
