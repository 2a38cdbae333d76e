// What `stacks` prints.
#pragma once

#include "tools/stacks/inspected_stack.h"

namespace firstdiff {

/// With `files`, also each file that was mapped.
std::string render_stacks_text(const std::vector<InspectedStack>& all, bool files);

std::string render_stacks_json(const std::vector<InspectedStack>& all);

}  // namespace firstdiff
