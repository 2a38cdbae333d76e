// Any step may be kept in 16 bits, or a runtime hands the next layer more bits than it recorded.
#include "kernels/referee/explanations/rows.h"
#include "kernels/referee/noise.h"

namespace firstdiff::explanations::half_steps {
namespace {

Predictions predict(const Circumstances& layer) {
  if (!layer.may_round_steps() || !(layer.has_half_result() || layer.is_half_gradient())) return {};
  // PyTorch hands on just what was recorded, and its kernels are known.
  if (layer.is_pytorchs() && !layer.has_stepwise_kernel()) return {};
  const DType half = layer.has_half_result() ? layer.result().dtype : layer.operands();
  return {{.arithmetic = with_roundoff(thorough(layer.usual()), format_of(half).roundoff()),
           .note = "its errors show intermediate results in 16 bits",
           .loose = layer.is_product()}};
}

Objection test_scan(Evidence& evidence, const Scan& scan) {
  return evidence.layer().is_product() ? test_generality(evidence, scan) : "";
}

}  // namespace

Explanation row() {
  return {.name = "steps in 16 bits",
          .applies =
              "only to 16-bit layers that are recorded or may add in 16 bits; in PyTorch, to named "
              "operators",
          .predict = predict,
          .test_sample = test_noise,
          .test_scan = test_scan};
}

}  // namespace firstdiff::explanations::half_steps
