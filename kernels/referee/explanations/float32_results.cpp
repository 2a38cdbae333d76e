// A float64 output that holds float32 values, which noise does not bring about.
#include "kernels/referee/explanations/rows.h"
#include "kernels/referee/noise.h"

namespace firstdiff::explanations::float32_results {
namespace {

Predictions predict(const Circumstances& layer) {
  if (layer.result().dtype != DType::kFloat64) return {};
  const FloatFormat format = format_of(DType::kFloat32);
  Arithmetic single = with_roundoff(thorough(layer.strict()), layer.roundoff_in(format));
  single.compute = format;
  single.result = format;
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
