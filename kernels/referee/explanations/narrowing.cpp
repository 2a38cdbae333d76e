#include "kernels/referee/explanations/narrowing.h"

#include "kernels/referee/evidence/narrowing_correlation.h"
#include "kernels/referee/evidence/winograd_corners.h"
#include "kernels/run/invocation.h"

namespace firstdiff {
namespace {

constexpr int64_t kLargestSample = 768;

std::vector<Recomputer::Result> emulated_sample(Evidence& evidence, Arithmetic arithmetic,
                                                int64_t count = ErrorSample::kSize) {
  arithmetic.thorough = false;
  return evidence.elements(count, arithmetic);
}

}  // namespace

Predictions narrowings(const LayerFacts& layer) {
  if (!layer.is_product() || !layer.multiplies_float32()) return {};
  Predictions all;
  const auto add = [&](const NamedFormat& narrow, Narrowing::Way way, const char* how,
                       bool permitted) {
    if (layer.roundoff_in(narrow.format) == 0) return;
    Arithmetic arithmetic = thorough(layer.strict());
    arithmetic.narrowing = {way, narrow.format};
    arithmetic.truncating = true;
    all.push_back({.arithmetic = arithmetic,
                   .precision = narrow.name,
                   .variant = text("{}, {}", narrow.name, how),
                   .permitted = permitted});
  };
  const bool permitted = layer.permitted_narrowing() != nullptr;
  const NamedFormat& first = permitted ? *layer.permitted_narrowing() : kTf32;
  add(first, Narrowing::kNearestAway, "ties away", permitted);
  add(first, Narrowing::kNearestEven, "ties to even", permitted);
  add(first, Narrowing::kTruncated, "truncated", permitted);
  for (const NamedFormat& half : layer.forbidden_half_formats()) {
    if (half.format != first.format) add(half, Narrowing::kNearestEven, "ties to even", false);
  }
  return all;
}

Narrowing narrowing_shown(Evidence& evidence) {
  if (evidence.layer().permitted_narrowing() == nullptr) return {};
  Narrowing best;
  double least = kInfinity;
  for (const Prediction& prediction : narrowings(evidence.layer())) {
    if (!prediction.permitted) continue;
    const auto correlation = correlation_of(emulated_sample(evidence, prediction.arithmetic));
    if (correlation.nearer_the_emulation <= 0 || correlation.unexplained >= least) continue;
    best = prediction.arithmetic.narrowing;
    least = correlation.unexplained;
  }
  return best;
}

bool contradicts_narrowing(Evidence& evidence, const Arithmetic& arithmetic) {
  constexpr int64_t kLargeSample = 256;
  const auto small = correlation_of(emulated_sample(evidence, arithmetic));
  if (small.nearer_the_truth <= 0) return false;
  return small.rules_out_a_share() ||
         correlation_of(emulated_sample(evidence, arithmetic, kLargeSample)).is_nearer_to_none();
}

bool points_away_from_narrowing(Evidence& evidence, const Arithmetic& arithmetic) {
  if (independent_correlation_of(emulated_sample(evidence, arithmetic)).shows_a_share())
    return false;
  const LayerFacts& layer = evidence.layer();
  return errors_peak_at_corners(evidence.recomputer(), layer.result(), layer.output(),
                                plain_arithmetic(layer.result().dtype)) ||
         independent_correlation_of(emulated_sample(evidence, arithmetic, kLargestSample))
             .is_unrelated();
}

bool follows_narrowing(Evidence& evidence, const Arithmetic& arithmetic) {
  for (const int64_t count : {ErrorSample::kSize, 4 * ErrorSample::kSize, kLargestSample}) {
    const auto correlation =
        independent_correlation_of(emulated_sample(evidence, arithmetic, count));
    if (correlation.shows_a_share()) return true;
    if (correlation.rules_out_a_share() || correlation.is_swamped() ||
        count >= evidence.layer().result().count())
      break;
  }
  return false;
}

}  // namespace firstdiff
