// firstdiff compare
#pragma once

#include "tools/common/command.h"

namespace firstdiff {

Tool compare_tool();

}  // namespace firstdiff
