// Errors that can be neither accepted nor refused. Also compiled as GPU code.
#pragma once

#include "kernels/reference/context.h"

namespace firstdiff::ops {

/// An element that is outside the estimate's slack, but off by at most `widest`, is not judged.
inline Estimate doubtful_up_to(const Context& context, int64_t position, Estimate estimate,
                               double widest) {
  if (!context.judging) return estimate;
  const double error = magnitude(context.under_test(position).value - estimate.value) -
                       context.arithmetic.result.spacing(estimate.value) / 2;
  if (is_finite(error) && error > estimate.slack && !(error > widest))
    estimate.exemption = Exemption::kInvalid;
  return estimate;
}

}  // namespace firstdiff::ops
