// A float64 output that holds only float32 values, which does not happen by chance.
#include "kernels/referee/explanations/noise.h"
#include "kernels/referee/explanations/rows.h"

namespace firstdiff::explanations::float32_results {
namespace {

Predictions predict(const LayerFacts& layer) {
  if (layer.result().dtype != DType::kFloat64) return {};
  const Arithmetic single = in_narrower_format(layer, format_of(DType::kFloat32));
  return {{.arithmetic = single, .precision = "fp32", .permitted = false}};
}

}  // namespace

Explanation row() {
  return {.name = "float32 results",
          .applies = "only to float64",
          .predict = predict,
          .test_sample = test_noise};
}

}  // namespace firstdiff::explanations::float32_results
