// A formula with a few steps in 16 bits that do not cancel, such as a sum and then a quotient.
#include "kernels/referee/explanations/noise.h"
#include "kernels/referee/explanations/rows.h"

namespace firstdiff::explanations::few_half_steps {
namespace {

Predictions predict(const LayerFacts& layer) {
  if (!layer.has_half_result() || !layer.is_known_not_stepwise()) return {};
  return {{.arithmetic = with_shortcut(thorough(layer.usual()), Shortcut::kFewSteps),
           .note = "its errors show intermediate results in 16 bits"}};
}

}  // namespace

Explanation row() {
  return {.name = "a few steps in 16 bits",
          .applies = "only to PyTorch's 16-bit operators that the next row leaves out",
          .predict = predict,
          .test_sample = test_noise};
}

}  // namespace firstdiff::explanations::few_half_steps
