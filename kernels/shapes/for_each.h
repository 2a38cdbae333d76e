// The op `for_each`: one small op after another, each on its own operands.
#pragma once

#include "kernels/shapes/op.h"

namespace firstdiff {

Plan plan_for_each(Signature& signature);

}  // namespace firstdiff
