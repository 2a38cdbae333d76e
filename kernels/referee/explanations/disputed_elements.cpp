// Where libraries differ in ways that no bound covers, an element that fails is not judged.
#include "kernels/referee/explanations/rows.h"

namespace firstdiff::explanations::disputed_elements {
namespace {

Predictions predict(const LayerFacts& layer) {
  if (!layer.plan().inner_products) return {};
  return {{layer.usual()}};
}

Objection refine(Evidence& evidence, Prediction& prediction) {
  prediction = evidence.closest().prediction;
  prediction.arithmetic.acceptance.skips_disputed = true;
  return "";
}

}  // namespace

Explanation row() {
  return {.name = "disputed elements",
          .applies = "only to attention",
          .predict = predict,
          .refine = refine};
}

}  // namespace firstdiff::explanations::disputed_elements
