// The operands and attributes that attention and its gradients share.
#pragma once

#include "kernels/reference/attention.h"
#include "kernels/shapes/signature.h"

namespace firstdiff {

/// The Plan::doubt of attention and its gradients.
constexpr const char* kQueryWithoutKeys =
    "it depends on a query that sees no key, where kernels differ";

/// q, k and v are the inputs from `q_input` on.
Attention read_attention(Signature& signature, int q_input, int mask_input);

Shape attention_output_shape(const Attention& attention);

}  // namespace firstdiff
