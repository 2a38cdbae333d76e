// Elements of a layer's outputs that a program without a referee can check.
#pragma once

#include <vector>

#include "formats/core/findings.h"
#include "formats/import/model/model.h"

namespace firstdiff {

/// For a model of one layer, returns the failures that `fault` lists and some elements from all
/// over each output. `allowed` is the largest error that any permitted arithmetic explains. At a
/// failure it is lowered if the fault would otherwise not show.
std::vector<JudgedElement> expectations(const Model& model, const Finding& fault);

}  // namespace firstdiff
