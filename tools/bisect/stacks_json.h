// The JSON of `stacks` and `bisect`. docs/reference/bisect.md lists the keys.
#pragma once

#include "capture/stacks/place.h"
#include "tools/bisect/bisection.h"

namespace firstdiff {

std::string render_stacks_json(const std::vector<StackSurvey>& surveys);
std::string render_bisection_json(const Bisection& bisection);

}  // namespace firstdiff
