// The table of layers that every back end must get right.
#pragma once

#include "tests/support/layer_bench.h"

namespace firstdiff::testing {

using Cases = std::vector<LayerSpec>;

inline Attribute list(Shape values) { return values; }
inline Attribute whole(int64_t value) { return value; }

/// Each runs in every float dtype. To add a case, add a row: the op, its operands (a shape, and
/// optionally a recipe and a dtype), and its attributes.
Cases op_cases();

// Its parts that have files of their own.
Cases formula_cases();
Cases gradient_cases();
Cases index_cases();
Cases norm_cases();
Cases quantized_cases();
Cases sequence_cases();

}  // namespace firstdiff::testing
