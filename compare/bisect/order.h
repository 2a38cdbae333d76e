// Putting stacks in the order of their versions.
#pragma once

#include "compare/bisection.h"

namespace firstdiff {

/// The components that all of these have a version of.
std::vector<std::string> shared_components(const std::vector<Versions>& stacks);

/// By the first of `components` in which they differ. Both must have all of those.
bool is_older(const Versions& a, const Versions& b, const std::vector<std::string>& components);

}  // namespace firstdiff
