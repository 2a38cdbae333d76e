// The arithmetic that is owed, with errors that cancel. It explains nearly every healthy result.
#include "kernels/referee/explanations/rows.h"

namespace firstdiff::explanations::rounding {
namespace {

Predictions predict(const Circumstances& layer) {
  return {{layer.usual(), layer.usual_precision()}};
}

}  // namespace

Explanation row() { return {.name = "rounding", .predict = predict}; }

}  // namespace firstdiff::explanations::rounding
