// The table of tools.
#pragma once

#include "tools/common/command.h"

namespace firstdiff::cli {

/// In the order of --help.
std::vector<Tool> all_tools();

}  // namespace firstdiff::cli
