// A convolution that keeps its sum in the 16-bit output after any tap or image.
#include "kernels/referee/explanations/noise.h"
#include "kernels/referee/explanations/rows.h"

namespace firstdiff::explanations::any_pieces {
namespace {

Predictions predict(const LayerFacts& layer) {
  if (layer.plan().taps.empty() || !layer.has_half_result()) return {};
  const Arithmetic arithmetic = with_shortcut(thorough(layer.usual()), Shortcut::kAnyPieces);
  if (layer.may_round_steps()) {
    return {{.arithmetic = arithmetic,
             .note = "its errors are as large as those of partial sums in 16 bits"}};
  }
  Predictions all;
  for (const NamedFormat& half : layer.forbidden_half_formats())
    all.push_back({.arithmetic = arithmetic,
                   .precision = text("{} partial sums", half.name),
                   .permitted = false});
  return all;
}

}  // namespace

Explanation row() {
  return {.name = "partial sums in the output",
          .applies = "only to 16-bit convolutions",
          .predict = predict,
          .test_sample = test_noise};
}

}  // namespace firstdiff::explanations::any_pieces
