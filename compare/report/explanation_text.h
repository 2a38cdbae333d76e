// The text of `check --explain`.
#pragma once

#include <string>

#include "compare/result/report.h"

namespace firstdiff {

/// Empty if the report explains no layer.
std::string render_explanation_text(const Report& report);

}  // namespace firstdiff
