// A float64 layer with errors of float32's size throughout.
#include "kernels/referee/explanations/noise.h"
#include "kernels/referee/explanations/rows.h"

namespace firstdiff::explanations::float32_noise {
namespace {

Predictions predict(const LayerFacts& layer) {
  if (layer.result().dtype != DType::kFloat64) return {};
  Arithmetic single = in_narrower_format(layer, format_of(DType::kFloat32));
  single.result = layer.strict().result;
  return {{.arithmetic = single, .precision = "fp32", .permitted = false}};
}

}  // namespace

Explanation row() {
  return {.name = "errors like float32's",
          .applies = "only to float64",
          .predict = predict,
          .test_sample = test_noise,
          .test_scan = test_errors_widespread};
}

}  // namespace firstdiff::explanations::float32_noise
