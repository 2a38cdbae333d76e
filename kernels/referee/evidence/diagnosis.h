// The shape of a failure, in sentences.
#pragma once

#include <string>
#include <vector>

#include "formats/core/findings.h"
#include "kernels/referee/evidence/survey.h"

namespace firstdiff {

/// `samples` are the elements at Survey::spread. `bias` is the layer's value for each channel, or
/// empty.
std::vector<std::string> diagnose(const Survey& survey, const std::vector<JudgedElement>& samples,
                                  const std::vector<double>& bias);

/// Whether samples with quite different right values are all off by one factor, as no noise is.
bool is_scaled(const std::vector<JudgedElement>& samples);

/// "31% of elements (5 of 16)".
std::string share_text(int64_t part, int64_t whole);

}  // namespace firstdiff
