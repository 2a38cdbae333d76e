// Errors of the size of a running sum in 16 bits that is not permitted, in an unknown order.
#include "kernels/referee/explanations/noise.h"
#include "kernels/referee/explanations/rows.h"
#include "kernels/referee/explanations/running_sums.h"

namespace firstdiff::explanations::accumulation_noise {

Explanation row() {
  return {.name = "errors like a running sum in 16 bits",
          .applies = "only where that is not permitted",
          .predict = forbidden_accumulations,
          .test_sample = test_like_running_sum,
          .test_scan = test_errors_widespread};
}

}  // namespace firstdiff::explanations::accumulation_noise
