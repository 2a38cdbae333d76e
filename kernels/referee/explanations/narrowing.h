// Float32 factors that lose their low bits: the ways of doing that, and tests for each.
#pragma once

#include "kernels/referee/explanations/explanation.h"

namespace firstdiff {

/// Each way in which a product may have narrowed its factors, the permitted ones first.
Predictions narrowings(const Circumstances& layer);

/// The permitted way whose result most elements are far closer to than to the true one; the best of
/// several, or none.
Narrowing narrowing_shown(Evidence& evidence);

/// Whether most elements are over twice as far from the result of the arithmetic's narrowed
/// operands as from the true one, and do not lean towards it. The bounds of a long sum may take in
/// both.
bool contradicts_narrowing(Evidence& evidence, const Arithmetic& arithmetic);

/// Whether the errors have nothing to do with that narrowing's shifts, or bear the mark of Winograd
/// for 5 taps.
bool points_away_from_narrowing(Evidence& evidence, const Arithmetic& arithmetic);

/// Whether the errors follow the shifts that the narrowing brings, as they do if one factor, or a
/// share of each sum, was narrowed.
bool follows_narrowing(Evidence& evidence, const Arithmetic& arithmetic);

}  // namespace firstdiff
