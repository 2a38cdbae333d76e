// firstdiff matrix
#pragma once

#include "tools/common/command.h"

namespace firstdiff {

Tool matrix_tool();

}  // namespace firstdiff
