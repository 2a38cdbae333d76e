#include "kernels/shapes/attention_rule.h"

namespace firstdiff {
namespace {

/// The operand's shape as [B, H, L, D].
Shape shape_by_heads(Signature& signature, int input, int64_t heads) {
  Shape shape = signature.shape(input);
  if (shape.size() == 4) return shape;
  if (shape[2] % heads != 0) {
    signature.reject("{} heads do not divide the {} features of operand {}", heads, shape[2],
                     input);
  }
  return {shape[0], heads, shape[1], shape[2] / heads};
}

Dims mask_strides_of(Signature& signature, int input, const Shape& scores) {
  const View& mask = signature.input(input);
  if (mask.dtype != DType::kBool && !is_float(mask.dtype))
    signature.reject("the mask must be bool, or floats to add to the scores");
  if (signature.broadcast(shape_of(mask), scores) != scores)
    signature.reject("the mask must broadcast to the scores, {}", shape_text(scores));
  Dims strides{};
  for (int axis = 0; axis < mask.rank; ++axis) {
    if (mask.shape[axis] > 1) strides[axis + 4 - mask.rank] = mask.strides[axis];
  }
  return strides;
}

}  // namespace

Attention read_attention(Signature& signature, int q_input, int mask_input) {
  const int rank = signature.rank(q_input);
  if ((rank != 3 && rank != 4) || signature.rank(q_input + 1) != rank ||
      signature.rank(q_input + 2) != rank) {
    signature.reject("q, k and v must all be [B, H, L, D], or all [B, L, H * D]");
  }
  const int64_t heads = rank == 3 ? signature.integers("heads", 1, 1).front() : 1;
  const int64_t kv_heads = rank == 3 ? signature.integers("kv_heads", 1, 1, heads).front() : 1;
  const Shape q = shape_by_heads(signature, q_input, heads);
  const Shape k = shape_by_heads(signature, q_input + 1, kv_heads);
  const Shape v = shape_by_heads(signature, q_input + 2, kv_heads);
  if (k[0] != q[0] || v[0] != q[0]) signature.reject("q, k and v need one batch size");
  if (k[3] != q[3]) signature.reject("a head of q has {} features, but one of k {}", q[3], k[3]);
  if (v[1] != k[1] || v[2] != k[2]) signature.reject("k and v need the same heads and length");
  if (k[1] == 0 || q[1] % k[1] != 0)
    signature.reject("the {} heads of k do not divide the {} of q", k[1], q[1]);

  Attention attention{q[0], q[1], k[1], q[2], k[2], q[3], v[3], rank == 3, q_input, mask_input};
  const Shape scores{q[0], q[1], q[2], k[2]};
  element_count(scores);  // Throws if they cannot be counted.
  if (signature.has_input(mask_input))
    attention.mask_strides = mask_strides_of(signature, mask_input, scores);
  attention.causal = signature.flag("causal");
  attention.causal_offset = math::clamp(signature.integer("causal_offset", 0), -q[2], k[2]);
  attention.scale =
      signature.real("scale", 1 / math::sqrt(static_cast<double>(math::max<int64_t>(q[3], 1))));
  attention.softcap = signature.real("softcap", 0);
  if (!is_finite(attention.scale) || !is_finite(attention.softcap) || attention.softcap < 0)
    signature.reject("scale must be finite, and softcap finite and not negative");
  return attention;
}

Shape attention_output_shape(const Attention& attention) {
  if (attention.packed)
    return {attention.batches, attention.queries, attention.heads * attention.value_width};
  return {attention.batches, attention.heads, attention.queries, attention.value_width};
}

}  // namespace firstdiff
