// Refusing values that are too large for the dtype that they are to have. A finite value that
// became infinite would be run and judged as if it were the user's.
#pragma once

#include <string>

#include "formats/core/array.h"
#include "formats/core/recipe.h"

namespace firstdiff {

/// Whether a finite value would become infinite or, in an integer dtype, would not fit.
bool overflows(double value, DType dtype);

/// Whether a negative value that overflows may become minus infinity. That is right for an
/// attention mask, in which -1e9 stands for minus infinity.
enum class NegativeOverflow { kRefused, kAllowed };

/// Throws if an element of a floating-point array overflows in `dtype`. Returns whether a negative
/// element overflowed and was allowed to.
bool require_range(const Array& array, DType dtype, const std::string& name,
                   NegativeOverflow negative = NegativeOverflow::kRefused);

/// The same for the values that the recipe makes in the type's dtype.
bool require_range(const Recipe& recipe, const TensorType& type, const std::string& name,
                   NegativeOverflow negative = NegativeOverflow::kRefused);

}  // namespace firstdiff
