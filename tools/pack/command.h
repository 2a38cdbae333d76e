// firstdiff pack
#pragma once

#include "tools/common/command.h"

namespace firstdiff {

Tool pack_tool();

}  // namespace firstdiff
