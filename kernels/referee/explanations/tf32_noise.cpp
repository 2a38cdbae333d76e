// Errors of TF32's size where it is not permitted, as when one factor alone is narrowed.
#include <algorithm>

#include "kernels/referee/explanations/noise.h"
#include "kernels/referee/explanations/rows.h"

namespace firstdiff::explanations::tf32_noise {
namespace {

Predictions predict(const LayerFacts& layer) {
  if (!layer.multiplies_float32() || layer.permitted_narrowing() != nullptr) return {};
  const double roundoff = layer.roundoff_in(kTf32.format);
  if (roundoff == 0) return {};
  return {{.arithmetic = with_roundoff(thorough(layer.strict()), roundoff),
           .precision = std::string(kTf32.name) + kOrTheLike,
           .permitted = false}};
}

/// A recurrence carries its errors along, so even healthy ones differ widely in size, and a lone
/// fault need not stand out among them. Narrowing would show at every step.
Objection test_scan(Evidence& evidence, const Scan& scan) {
  const LayerFacts& layer = evidence.layer();
  const bool few =
      evidence.closest().failing() <= std::max<int64_t>(layer.result().count() / 16, 1);
  if (layer.plan().kernel->wave_rows != nullptr && few)
    return "too few elements fail for narrowed operands";
  return test_errors_widespread(evidence, scan);
}

}  // namespace

Explanation row() {
  return {.name = "errors like TF32's",
          .applies = "only to float32 products and attention that may not use TF32",
          .predict = predict,
          .test_sample = test_noise,
          .test_scan = test_scan};
}

}  // namespace firstdiff::explanations::tf32_noise
