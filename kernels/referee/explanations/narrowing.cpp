#include "kernels/referee/explanations/narrowing.h"

#include "kernels/referee/evidence/corners.h"
#include "kernels/referee/evidence/lean.h"
#include "kernels/run/invocation.h"

namespace firstdiff {
namespace {

constexpr int64_t kLargestSample = 768;

std::vector<Probe::Result> emulated_sample(Evidence& evidence, Arithmetic arithmetic,
                                           int64_t count = ErrorSample::kSize) {
  arithmetic.thorough = false;
  return evidence.elements(count, arithmetic);
}

}  // namespace

Predictions narrowings(const Circumstances& layer) {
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
    const Lean lean = lean_of(emulated_sample(evidence, prediction.arithmetic));
    if (lean.nearer_the_emulation <= 0 || lean.unexplained >= least) continue;
    best = prediction.arithmetic.narrowing;
    least = lean.unexplained;
  }
  return best;
}

bool contradicts_narrowing(Evidence& evidence, const Arithmetic& arithmetic) {
  constexpr int64_t kLargeSample = 256;
  const Lean small = lean_of(emulated_sample(evidence, arithmetic));
  if (small.nearer_the_truth <= 0) return false;
  return small.rules_out_a_share() ||
         lean_of(emulated_sample(evidence, arithmetic, kLargeSample)).is_nearer_to_none();
}

bool points_away_from_narrowing(Evidence& evidence, const Arithmetic& arithmetic) {
  if (independent_lean_of(emulated_sample(evidence, arithmetic)).shows_a_share()) return false;
  const Circumstances& layer = evidence.layer();
  return errors_show_corners(evidence.probe(), layer.result(), layer.output(),
                             plain_arithmetic(layer.result().dtype)) ||
         independent_lean_of(emulated_sample(evidence, arithmetic, kLargestSample)).is_unrelated();
}

bool follows_narrowing(Evidence& evidence, const Arithmetic& arithmetic) {
  for (const int64_t count : {ErrorSample::kSize, 4 * ErrorSample::kSize, kLargestSample}) {
    const Lean lean = independent_lean_of(emulated_sample(evidence, arithmetic, count));
    if (lean.shows_a_share()) return true;
    if (lean.rules_out_a_share() || lean.is_swamped() || count >= evidence.layer().result().count())
      break;
  }
  return false;
}

}  // namespace firstdiff
