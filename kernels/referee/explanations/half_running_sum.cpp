// A running sum in the operands' 16 bits, where that is permitted.
#include "kernels/referee/explanations/noise.h"
#include "kernels/referee/explanations/rows.h"
#include "kernels/referee/explanations/running_sums.h"

namespace firstdiff::explanations::half_running_sum {
namespace {

/// A few errors cannot be told from noise, so there the bound alone decides.
bool has_few_elements(const LayerFacts& layer) {
  return !layer.is_half_gradient() && layer.result().count() < 3 * kFewestErrors;
}

Predictions predict(const LayerFacts& layer) {
  if (!layer.may_sum_in_half() || layer.is_known_not_stepwise()) return {};
  return {{.arithmetic = summing_in(thorough(layer.usual()), format_of(layer.operands())),
           .note = "its errors are those of a running sum in 16 bits",
           .loose = !has_few_elements(layer)}};
}

Objection test_sample(Evidence& evidence, const Prediction& prediction) {
  return has_few_elements(evidence.layer()) ? "" : test_like_running_sum(evidence, prediction);
}

Objection test_scan(Evidence& evidence, const Scan& scan) {
  return has_few_elements(evidence.layer()) ? "" : test_errors_widespread(evidence, scan);
}

}  // namespace

Explanation row() {
  return {.name = "a permitted running sum in 16 bits",
          .applies = "only to 16-bit gradients and scatters, and under allow_fp16_accumulation",
          .predict = predict,
          .test_sample = test_sample,
          .test_scan = test_scan};
}

}  // namespace firstdiff::explanations::half_running_sum
