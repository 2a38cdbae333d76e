// firstdiff stacks
#pragma once

#include "tools/common/command.h"

namespace firstdiff {

Tool stacks_tool();

}  // namespace firstdiff
