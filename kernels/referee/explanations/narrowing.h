// Float32 factors that lose their low bits: the ways of doing that, and tests for each.
#pragma once

#include "kernels/referee/explanations/explanation.h"

namespace firstdiff {

/// Each way in which a product may have narrowed its factors, the permitted ones first.
Predictions narrowings(const LayerFacts& layer);

/// The permitted narrowing that fits best, among those whose result most elements are far closer to
/// than to the true one. It is none if there is no such narrowing.
Narrowing narrowing_shown(Evidence& evidence);

/// Whether most elements are over twice as far from the narrowed result as from the true one, and
/// their errors do not correlate with the narrowing. A long sum's bounds may cover both results.
bool contradicts_narrowing(Evidence& evidence, const Arithmetic& arithmetic);

/// Whether the errors are unrelated to that narrowing, or show the pattern of Winograd for 5 taps.
bool points_away_from_narrowing(Evidence& evidence, const Arithmetic& arithmetic);

/// Whether the errors follow the shifts that the narrowing brings, as they do if one factor, or a
/// share of each sum, was narrowed.
bool follows_narrowing(Evidence& evidence, const Arithmetic& arithmetic);

}  // namespace firstdiff
