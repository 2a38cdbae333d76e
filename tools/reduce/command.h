// firstdiff reduce
#pragma once

#include "tools/common/command.h"

namespace firstdiff {

Tool reduce_tool();

}  // namespace firstdiff
