// A model's only layer on smaller operands, each in memory of its own.
#pragma once

#include "formats/import/model/model.h"
#include "tools/reduce/case.h"

namespace firstdiff {

/// `spans` has one per dimension (dimensions.h), or none. An operand keeps its alignment, the order
/// of its strides, its gaps and its repeats. Its values are read only if they are asked for. The
/// tensors' numbers do not depend on the spans. Throws Unsupported if operands cannot be parted.
Model shrunk_layer(const Model& model, const std::vector<Span>& spans);

}  // namespace firstdiff
