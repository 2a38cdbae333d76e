// The table of layers that every back end must get right.
#pragma once

#include "tests/support/layer_bench.h"

namespace firstdiff::testing {

/// Each runs in every float dtype. To add a case, add a row: the op, its operands (a shape, and
/// optionally a recipe and a dtype), and its attributes.
std::vector<LayerSpec> op_cases();

}  // namespace firstdiff::testing
