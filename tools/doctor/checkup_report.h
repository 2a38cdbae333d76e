// The reports of `doctor`.
#pragma once

#include <string>

#include "tools/doctor/checkup.h"

namespace firstdiff {

std::string render_checkup_text(const Checkup& checkup);
std::string render_checkup_json(const Checkup& checkup);

}  // namespace firstdiff
