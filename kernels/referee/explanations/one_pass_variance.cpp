// A variance that is E[x^2] - mean^2, which cancels where the mean is large.
#include "kernels/referee/explanations/rows.h"

namespace firstdiff::explanations::one_pass_variance {
namespace {

Predictions predict(const LayerFacts& layer) {
  if (!layer.is_recording() || !layer.plan().moments) return {};
  return {{.arithmetic = with_shortcut(thorough(layer.usual()), Shortcut::kOnePassVariance),
           .note = "its errors are those of a variance computed as E[x^2] - mean^2"}};
}

}  // namespace

Explanation row() {
  return {
      .name = "a variance in one pass", .applies = "only to recorded norms", .predict = predict};
}

}  // namespace firstdiff::explanations::one_pass_variance
