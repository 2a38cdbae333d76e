// Refusing values that are too large for the dtype that they are to have. A finite value that
// became infinite would be run and judged as if it were the user's.
#pragma once

#include <string>

#include "formats/array.h"
#include "formats/recipe.h"

namespace firstdiff {

/// Whether a finite value would become infinite or, in an integer dtype, would not fit.
bool overflows(double value, DType dtype);

/// Whether the lowest value of the array's own dtype, which masks use for minus infinity, may
/// become that.
enum class Masks { kRefused, kAllowed };

/// Throws if an element of a floating-point array overflows in `dtype`.
void require_range(const Array& array, DType dtype, const std::string& name,
                   Masks masks = Masks::kRefused);

/// Throws if the values that the recipe makes reach beyond the type's dtype.
void require_range(const Recipe& recipe, const TensorType& type, const std::string& name);

}  // namespace firstdiff
