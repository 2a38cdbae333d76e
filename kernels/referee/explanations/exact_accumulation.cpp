// A forbidden running sum in 16 bits, which the referee reproduces bit for bit. A short one can
// equal permitted partial sums, so this row comes after those.
#include "kernels/referee/explanations/rows.h"
#include "kernels/referee/explanations/running_sums.h"

namespace firstdiff::explanations::exact_accumulation {

Explanation row() {
  return {.name = "a running sum in 16 bits, bit for bit",
          .applies = "only where that is not permitted",
          .predict = forbidden_accumulations,
          .test_sample = test_equal_to_running_sum};
}

}  // namespace firstdiff::explanations::exact_accumulation
