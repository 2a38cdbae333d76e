// Which stacks to try, and where good turns into bad or back.
#pragma once

#include "tools/bisect/bisection.h"

namespace firstdiff {

/// Tries the oldest usable stack, then the newest, and then the middle of the range in which the
/// status changes. Empty when there is nothing more to learn.
std::optional<int64_t> next_to_try(const std::vector<StackStatus>& statuses);

/// If there is a change from good to bad, it comes first.
std::vector<Transition> transitions_among(const std::vector<StackStatus>& statuses);

}  // namespace firstdiff
