// A model's only layer on smaller operands, each in memory of its own.
#pragma once

#include "formats/import/model/model.h"
#include "tools/reduce/case.h"

namespace firstdiff {

/// `spans` has one entry for each dimension (dimensions.h), or none. An operand keeps its
/// alignment, stride order, gaps and repeats, and its values are read lazily. Tensor ids do not
/// depend on the spans. Throws Unsupported if the operands cannot be separated.
Model shrunk_layer(const Model& model, const std::vector<Span>& spans);

}  // namespace firstdiff
