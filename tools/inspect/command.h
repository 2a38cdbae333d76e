// firstdiff inspect
#pragma once

#include "tools/common/command.h"

namespace firstdiff {

Tool inspect_tool();

}  // namespace firstdiff
