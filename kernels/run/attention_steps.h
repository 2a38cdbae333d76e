// Attention as a back end's own products and softmax compute it, one after the other.
#pragma once

#include "kernels/core/backend.h"

namespace firstdiff {

/// Scores and probabilities are float32, or float64; the second product takes the probabilities in
/// the operands' dtype. A query that sees no key gives zeros.
Launch run_attention_in_steps(Backend& backend, const Call& call, const Tuning& tuning);

}  // namespace firstdiff
