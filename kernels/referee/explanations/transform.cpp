// Winograd or FFT in a recording, which does not say what algorithm ran.
#include "kernels/referee/explanations/rows.h"
#include "kernels/referee/explanations/transforms.h"

namespace firstdiff::explanations::transform {

Explanation row() {
  return {.name = "a transform",
          .applies = "only to recorded convolutions whose shapes allow one",
          .predict = guessed_transforms,
          .refine = refine_by_operands_shown,
          .test_sample = test_transform_sample,
          .test_scan = test_transform_scan,
          .hidden_precision = precision_within_transform};
}

}  // namespace firstdiff::explanations::transform
