// firstdiff capture
#pragma once

#include "tools/common/command.h"

namespace firstdiff {

Tool capture_tool();

}  // namespace firstdiff
