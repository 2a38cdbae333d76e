// Winograd and FFT: what they predict, and tests of whether errors are theirs.
#pragma once

#include "kernels/referee/explanations/explanation.h"

namespace firstdiff {

/// The transforms that a recording's shapes allow.
Predictions guessed_transforms(const LayerFacts& layer);

/// Winograd with transformed values of 11 bits, if the layer allows that.
Predictions tensor_core_transforms(const LayerFacts& layer);

/// Whether the predicted errors vary by orders of magnitude across a tile.
bool has_noisy_corners(const LayerFacts& layer, const Prediction& prediction);

/// If the sample shows how the operands were narrowed, the transform is applied to those narrowed
/// operands. Otherwise TF32's errors would pass for the transform's, and could hide a fault.
Objection refine_by_operands_shown(Evidence& evidence, Prediction& prediction);

Objection test_transform_sample(Evidence& evidence, const Prediction& prediction);

/// Objects unless the errors are widespread. `before` is the scan that this one must improve on.
Objection test_transform_errors(Evidence& evidence, const Scan& scan, const Scan& before);

/// The same, against the closest scan so far.
Objection test_transform_scan(Evidence& evidence, const Scan& scan);

/// Looks for a forbidden narrowing, which a transform's bounds cover with 5 taps or in a long sum.
std::string precision_within_transform(Evidence& evidence, const Prediction& prediction);

}  // namespace firstdiff
