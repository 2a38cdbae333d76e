// Elements of a layer's outputs that a program without a referee can check.
#pragma once

#include <vector>

#include "formats/core/findings.h"
#include "formats/import/model/model.h"

namespace firstdiff {

/// The failures that `fault` lists, and some elements from all over each output, for a model of one
/// layer. `allowed` is the most that any arithmetic that the layer may use explains. At a failure
/// it is less, if the error needs that to show.
std::vector<JudgedElement> expectations(const Model& model, const Finding& fault);

}  // namespace firstdiff
