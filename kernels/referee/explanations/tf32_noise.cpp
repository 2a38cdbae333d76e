// Errors of TF32's size where it is not permitted, as when one factor alone is narrowed.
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

}  // namespace

Explanation row() {
  return {.name = "errors like TF32's",
          .applies = "only to float32 products and attention that may not use TF32",
          .predict = predict,
          .test_sample = test_noise,
          .test_scan = test_errors_widespread};
}

}  // namespace firstdiff::explanations::tf32_noise
