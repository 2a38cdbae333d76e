// The reports of `doctor`.
#pragma once

#include <string>

#include "tools/doctor/doctor_result.h"

namespace firstdiff {

std::string render_doctor_text(const DoctorResult& result);
std::string render_doctor_json(const DoctorResult& result);

}  // namespace firstdiff
