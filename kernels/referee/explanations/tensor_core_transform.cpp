// Winograd whose transformed values are narrowed to 11 bits for tensor cores.
#include "kernels/referee/explanations/rows.h"
#include "kernels/referee/explanations/transforms.h"

namespace firstdiff::explanations::tensor_core_transform {

Explanation row() {
  return {.name = "Winograd on tensor cores",
          .applies = "only to kernels of up to 3x3, in float16 or with TF32",
          .predict = tensor_core_transforms,
          .refine = refine_by_operands_shown,
          .test_sample = test_transform_sample,
          .test_scan = test_transform_scan,
          .hidden_precision = precision_within_transform};
}

}  // namespace firstdiff::explanations::tensor_core_transform
