// A convolution that keeps its sum in the 16-bit output, just where known kernels do.
#include "kernels/referee/explanations/rows.h"

namespace firstdiff::explanations::known_pieces {
namespace {

Predictions predict(const LayerFacts& layer) {
  if (layer.plan().taps.empty() || !layer.has_half_result()) return {};
  return {{.arithmetic = with_shortcut(thorough(layer.usual()), Shortcut::kKnownPieces),
           .note = "it kept partial sums in the 16-bit output"}};
}

}  // namespace

Explanation row() {
  return {.name = "a known kernel's partial sums",
          .applies = "only to 16-bit convolutions",
          .predict = predict};
}

}  // namespace firstdiff::explanations::known_pieces
