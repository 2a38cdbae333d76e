// A recording whose errors show Winograd's pattern. Only then are Winograd's full bounds allowed,
// since they would hide more faults of a direct sum.
#include "kernels/referee/evidence/winograd_corners.h"
#include "kernels/referee/explanations/rows.h"
#include "kernels/referee/explanations/transforms.h"

namespace firstdiff::explanations::evident_winograd {
namespace {

Predictions predict(const LayerFacts& layer) {
  Predictions all = guessed_transforms(layer);
  for (const Prediction& narrowed : tensor_core_transforms(layer)) all.push_back(narrowed);
  std::erase_if(all, [](const Prediction& it) {
    const Transform& transform = it.arithmetic.transform;
    return transform.spread != Spread::kTile || !transform.is_guess || !it.loose;
  });
  for (Prediction& prediction : all) prediction.arithmetic.transform.is_evident = true;
  return all;
}

Objection refine(Evidence& evidence, Prediction& prediction) {
  Objection objection = refine_by_operands_shown(evidence, prediction);
  if (!objection.empty()) return objection;
  const LayerFacts& layer = evidence.layer();
  const uint64_t worst = evidence.closest_tight().statistics.extremes.worst_failing;
  const bool marked = !is_finite(evidence.element(worst, layer.strict()).element.value) ||
                      (has_noisy_corners(layer, prediction) &&
                       errors_peak_at_corners(evidence.recomputer(), layer.result(), layer.output(),
                                              prediction.arithmetic));
  return marked ? "" : "no NaN has spread, and the errors show no corners of tiles";
}

/// The earlier rows with loose bounds may have explained all but the largest errors.
Objection test_scan(Evidence& evidence, const Scan& scan) {
  return test_transform_errors(evidence, scan, evidence.closest_tight());
}

}  // namespace

Explanation row() {
  return {.name = "Winograd by its mark",
          .applies = "only to recorded convolutions whose shapes allow it",
          .predict = predict,
          .refine = refine,
          .test_sample = test_transform_sample,
          .test_scan = test_scan,
          .hidden_precision = precision_within_transform};
}

}  // namespace firstdiff::explanations::evident_winograd
