// The user's --rtol and --atol, in place of every derived bound.
#include "kernels/referee/explanations/rows.h"

namespace firstdiff::explanations::tolerance {
namespace {

Predictions predict(const LayerFacts& layer) {
  const Tolerance& tolerance = layer.permissions().tolerance.value();
  Arithmetic arithmetic = layer.strict();
  arithmetic.acceptance = {
      .by_tolerance = true, .relative = tolerance.relative, .absolute = tolerance.absolute};
  return {{arithmetic}};
}

}  // namespace

Explanation row() { return {.name = "the given tolerance", .predict = predict}; }

}  // namespace firstdiff::explanations::tolerance
