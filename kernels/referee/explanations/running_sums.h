// Running sums in 16 bits: what they predict, and tests against the referee's own such sums.
#pragma once

#include "kernels/referee/explanations/explanation.h"

namespace firstdiff {

Arithmetic summing_in(Arithmetic arithmetic, const FloatFormat& format);

/// One for each 16-bit format in which the layer is not permitted to add.
Predictions forbidden_accumulations(const Circumstances& layer);

/// Objects unless many elements are off, like noise, and about as far as such a sum really puts
/// them: not much further, and less only by what adding in groups saves.
Objection test_like_running_sum(Evidence& evidence, const Prediction& prediction);

/// Objects unless many elements are off, and such a sum, which takes some power of two of terms at
/// a time, gives most of those bit for bit.
Objection test_equal_to_running_sum(Evidence& evidence, const Prediction& prediction);

}  // namespace firstdiff
