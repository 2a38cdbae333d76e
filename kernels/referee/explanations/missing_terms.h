// Finding the terms that a faulty sum left out.
#pragma once

#include "kernels/referee/explanations/explanation.h"

namespace firstdiff {

/// A sentence if leaving out the same terms from each of these elements of a product gives the
/// values found, or else empty.
std::string missing_terms(Evidence& evidence, const std::vector<JudgedElement>& elements);

/// Objects if that holds for the sample. The widest bounds can hide a lost term.
Objection test_for_missing_terms(Evidence& evidence);

}  // namespace firstdiff
