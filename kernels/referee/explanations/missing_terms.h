// Finding the terms that a faulty sum left out.
#pragma once

#include "kernels/referee/explanations/explanation.h"

namespace firstdiff {

/// If leaving out the same terms from each of these elements of a product gives the values found, a
/// sentence that names those terms. Otherwise it is empty.
std::string missing_terms(Evidence& evidence, const std::vector<JudgedElement>& elements);

/// Objects if the sample's sums lack terms, which the widest bounds can hide.
Objection test_for_missing_terms(Evidence& evidence);

}  // namespace firstdiff
