// The pattern that Winograd for 5 taps leaves in a convolution's errors.
#pragma once

#include "kernels/referee/evidence/recomputer.h"

namespace firstdiff {

/// Whether a sample's errors are far larger at the corners of tiles of 9x9 outputs than in their
/// middles. In cuDNN they are, by 60 to 100 times. They are measured from a direct sum, of operands
/// that are narrowed as in `supposed`.
bool errors_peak_at_corners(Recomputer& recomputer, const View& result, int output,
                            const Arithmetic& supposed);

}  // namespace firstdiff
