// Refusing values that are too large for the dtype that they are to have. A finite value that
// became infinite would be run and judged as if it were the user's.
#pragma once

#include <string>

#include "formats/core/array.h"
#include "formats/core/recipe.h"

namespace firstdiff {

/// Whether a finite value would become infinite or, in an integer dtype, would not fit.
bool overflows(double value, DType dtype);

/// Whether negative values may become minus infinity, for which a mask's -1e9 only stands.
enum class Masks { kRefused, kAllowed };

/// Throws if an element of a floating-point array overflows in `dtype`. Returns whether one was
/// allowed to.
bool require_range(const Array& array, DType dtype, const std::string& name,
                   Masks masks = Masks::kRefused);

/// The same for the values that the recipe makes in the type's dtype.
bool require_range(const Recipe& recipe, const TensorType& type, const std::string& name,
                   Masks masks = Masks::kRefused);

}  // namespace firstdiff
