// firstdiff bisect
#pragma once

#include "tools/common/command.h"

namespace firstdiff {

Tool bisect_tool();

}  // namespace firstdiff
