// Intermediate results in 16 bits, or inputs that had more bits than the runtime recorded.
#include "kernels/referee/explanations/noise.h"
#include "kernels/referee/explanations/rows.h"

namespace firstdiff::explanations::half_steps {
namespace {

Predictions predict(const LayerFacts& layer) {
  if (!layer.may_round_steps() || !(layer.has_half_result() || layer.is_half_gradient())) return {};
  // PyTorch passes on exactly the recorded values, and its kernels are known.
  if (layer.is_known_not_stepwise()) return {};
  const DType half = layer.has_half_result() ? layer.result().dtype : layer.operands();
  return {{.arithmetic = with_roundoff(thorough(layer.usual()), format_of(half).roundoff()),
           .note = "its errors show intermediate results in 16 bits",
           .loose = layer.is_product()}};
}

/// Objects if all elements are off by one factor. Even a few elements show that, unless one
/// outweighs the others. Cancelling sums in 16 bits are exempt, since stalling gives them one.
Objection test_for_factor(Evidence& evidence, const Arithmetic& arithmetic) {
  const Plan& plan = evidence.layer().plan();
  if (plan.narrow_sums && plan.cancels) return "";
  const ErrorSample& sample = evidence.sample();
  const double slope = common_slope(sample.errors, sample.references);
  if (magnitude(slope) <= 6 * arithmetic.operand_roundoff) return "";
  double squares = 0;
  double largest = 0;
  double allowed = 0;
  for (const JudgedElement& element : sample.distinct) {
    const double size = magnitude(element.reference);
    squares += size * size;
    largest = math::max(largest, size * size);
    allowed += size * evidence.recomputer().at(element.place, arithmetic).element.allowed;
  }
  const bool shown = sample.distinct.size() > 2 && largest < 0.75 * squares &&
                     magnitude(slope) * squares > allowed / 4;
  return shown ? text("the output is {:.4g} times the right one", 1 + slope) : "";
}

Objection test_sample(Evidence& evidence, const Prediction& prediction) {
  const Objection pattern = test_noise(evidence, prediction);
  return pattern.empty() ? test_for_factor(evidence, prediction.arithmetic) : pattern;
}

Objection test_scan(Evidence& evidence, const Scan& scan) {
  return evidence.layer().is_product() ? test_errors_widespread(evidence, scan) : "";
}

}  // namespace

Explanation row() {
  return {.name = "steps in 16 bits",
          .applies =
              "only to 16-bit layers that are recorded or may add in 16 bits; in PyTorch, to named "
              "operators",
          .predict = predict,
          .test_sample = test_sample,
          .test_scan = test_scan};
}

}  // namespace firstdiff::explanations::half_steps
