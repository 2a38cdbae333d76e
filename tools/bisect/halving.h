// Which stacks to try, and where good turns into bad or back.
#pragma once

#include "tools/bisect/bisection.h"

namespace firstdiff {

/// The oldest that runs, the newest that runs, and then the one nearest the middle of the stretch
/// in which they change. Empty when there is nothing more to learn.
std::optional<int64_t> next_to_try(const std::vector<Standing>& standings);

/// One that breaks comes first, if there is any.
std::vector<Turn> turns_among(const std::vector<Standing>& standings);

}  // namespace firstdiff
