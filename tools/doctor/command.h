// firstdiff doctor
#pragma once

#include "tools/common/command.h"

namespace firstdiff {

Tool doctor_tool();

}  // namespace firstdiff
