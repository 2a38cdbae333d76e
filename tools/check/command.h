// firstdiff check
#pragma once

#include "tools/common/command.h"

namespace firstdiff {

Tool check_tool();

}  // namespace firstdiff
