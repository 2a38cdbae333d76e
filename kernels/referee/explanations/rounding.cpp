// The required arithmetic, with random rounding errors. It explains nearly every healthy result.
#include "kernels/referee/explanations/rows.h"

namespace firstdiff::explanations::rounding {
namespace {

Predictions predict(const LayerFacts& layer) { return {{layer.usual(), layer.usual_precision()}}; }

}  // namespace

Explanation row() { return {.name = "rounding", .predict = predict}; }

}  // namespace firstdiff::explanations::rounding
