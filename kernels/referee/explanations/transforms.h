// Winograd and FFT: what they predict, and tests of whether errors are theirs.
#pragma once

#include "kernels/referee/explanations/explanation.h"

namespace firstdiff {

/// The transforms that a recording's shapes allow.
Predictions guessed_transforms(const Circumstances& layer);

/// Winograd with transformed values of 11 bits, if the layer allows that.
Predictions tensor_core_transforms(const Circumstances& layer);

/// Whether the predicted errors vary by orders of magnitude across a tile.
bool has_corners(const Circumstances& layer, const Prediction& prediction);

/// TF32's errors must not pass for a transform's, beside which a fault would not stand out. So
/// where the sample shows them, a transform can only have been one of the narrowed operands.
Objection refine_by_operands_shown(Evidence& evidence, Prediction& prediction);

Objection test_transform_sample(Evidence& evidence, const Prediction& prediction);

/// Objects unless the errors are general. `before` is the scan that this one is to improve on.
Objection test_transform_errors(Evidence& evidence, const Scan& scan, const Scan& before);

/// The same, against the closest scan so far.
Objection test_transform_scan(Evidence& evidence, const Scan& scan);

/// With 5 taps or in a long sum, a transform's bounds take in a narrowed factor or part of the
/// terms.
std::string precision_within_transform(Evidence& evidence, const Prediction& prediction);

}  // namespace firstdiff
