// A cumulative sum that adds in its 16-bit dtype, as PyTorch's does on a GPU by design.
#include "kernels/referee/explanations/rows.h"

namespace firstdiff::explanations::stored_scan {
namespace {

Predictions predict(const LayerFacts& layer) {
  if (!layer.plan().scans || !layer.has_half_result() || !layer.may_round_steps()) return {};
  return {{.arithmetic = with_shortcut(layer.usual(), Shortcut::kStoredScan),
           .note = "its errors are those of a cumulative sum in 16 bits"}};
}

}  // namespace

Explanation row() {
  return {.name = "a scan in 16 bits",
          .applies = "only to recorded 16-bit cumulative sums",
          .predict = predict};
}

}  // namespace firstdiff::explanations::stored_scan
