// What `stacks` prints.
#pragma once

#include "capture/stacks/place.h"

namespace firstdiff {

/// With `files`, also each file that was mapped.
std::string render_stacks_text(const std::vector<StackSurvey>& surveys, bool files);

}  // namespace firstdiff
