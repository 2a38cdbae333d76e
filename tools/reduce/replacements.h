// Recipes that could stand for a model's values.
#pragma once

#include "formats/import/model/model.h"
#include "tools/reduce/case.h"

namespace firstdiff {

/// Proposes a recipe for each source that one can imitate, with its mean and spread to two digits.
/// A generated source gets another seed: a fault that survives this needs no particular values.
std::vector<Replacement> propose_replacements(const Model& model);

void apply_replacements(Model& model, const std::vector<Replacement>& replacements);

}  // namespace firstdiff
