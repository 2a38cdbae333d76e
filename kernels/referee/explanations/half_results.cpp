// A wider output that holds only 16-bit values, which does not happen by chance.
#include "kernels/referee/explanations/noise.h"
#include "kernels/referee/explanations/rows.h"
#include "kernels/referee/explanations/running_sums.h"

namespace firstdiff::explanations::half_results {
namespace {

Predictions predict(const LayerFacts& layer) {
  if (layer.has_half_result()) return {};
  Predictions all;
  for (const auto& [name, format] : layer.forbidden_half_formats()) {
    all.push_back({.arithmetic = in_narrower_format(layer, format),
                   .precision = name,
                   .variant = name,
                   .permitted = false});
  }
  return all;
}

}  // namespace

Explanation row() {
  return {.name = "16-bit results",
          .applies = "only to wider outputs, of layers that may not add in 16 bits",
          .predict = predict,
          .test_sample = test_noise};
}

}  // namespace firstdiff::explanations::half_results
