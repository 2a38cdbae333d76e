// Repeated or tiny terms round the same way, and sorted ones make large partial sums.
#include "kernels/referee/explanations/rows.h"

namespace firstdiff::explanations::one_sided_rounding {
namespace {

Predictions predict(const LayerFacts& layer) {
  return {{thorough(layer.usual()), layer.usual_precision()}};
}

}  // namespace

Explanation row() { return {.name = "roundings that add up", .predict = predict}; }

}  // namespace firstdiff::explanations::one_sided_rounding
