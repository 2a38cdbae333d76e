// Describes in sentences where the failing elements lie and what they hold.
#pragma once

#include <string>
#include <vector>

#include "formats/core/findings.h"
#include "kernels/referee/evidence/failure_summary.h"

namespace firstdiff {

/// `samples` are the elements at FailureSummary::spread. `bias` is the layer's bias, or empty.
std::vector<std::string> diagnose(const FailureSummary& summary,
                                  const std::vector<JudgedElement>& samples,
                                  const std::vector<double>& bias);

/// Whether samples with quite different right values are all off by one factor, unlike noise.
bool is_scaled(const std::vector<JudgedElement>& samples);

/// "31% of elements (5 of 16)".
std::string share_text(int64_t part, int64_t whole);

}  // namespace firstdiff
