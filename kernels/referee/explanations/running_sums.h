// Running sums in 16 bits: what they predict, and tests against the referee's own such sums.
#pragma once

#include "kernels/referee/explanations/explanation.h"

namespace firstdiff {

Arithmetic summing_in(Arithmetic arithmetic, const FloatFormat& format);

/// One prediction for each 16-bit format in which the layer is not permitted to add.
Predictions forbidden_accumulations(const LayerFacts& layer);

/// Objects unless many elements are off, without a pattern, and about as far as in the referee's
/// own such sum. They may be off by less, as far as adding in groups explains that.
Objection test_like_running_sum(Evidence& evidence, const Prediction& prediction);

/// Objects unless many elements are off, and most of those equal such a sum bit for bit. The sum
/// may be rounded after every 1, 2, 4, 8, 16 or 32 terms.
Objection test_equal_to_running_sum(Evidence& evidence, const Prediction& prediction);

}  // namespace firstdiff
