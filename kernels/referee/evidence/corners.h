// The mark that Winograd for 5 taps leaves in a convolution's errors.
#pragma once

#include "kernels/referee/evidence/probe.h"

namespace firstdiff {

/// Whether a sample's errors are far larger at the corners of tiles of 9x9 outputs than in their
/// middles. In cuDNN they are, by 60 to 100 times. They are measured from a direct sum, of operands
/// that are narrowed as in `supposed`.
bool errors_show_corners(Probe& probe, const View& result, int output, const Arithmetic& supposed);

}  // namespace firstdiff
