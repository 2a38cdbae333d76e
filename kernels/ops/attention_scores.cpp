// The scores that attention passes to its softmax, or the probabilities that it makes of them.
#include "kernels/reference/attention.h"
#include "kernels/shapes/op.h"
#ifndef __CUDA_ARCH__
#include "kernels/shapes/attention_rule.h"
#endif

namespace firstdiff::ops::attention_scores {

/// A line is one query's scores. The output is [B, H, queries, keys] even if the operands are
/// packed.
struct Reference {
  static constexpr const char* kModule = "attention_scores";
  static constexpr int kStages = 1;

  Attention attention;
  bool softmax = false;

  [[nodiscard]] int64_t table_rows(const Context& /*context*/, int /*stage*/) const {
    return softmax ? attention.batches * attention.heads * attention.queries : 0;
  }

  [[nodiscard]] Row table_row(const Context& context, int /*stage*/, int64_t line) const {
    return attention.total_of(context, [&](int64_t key) { return score(context, line, key); })
        .row();
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const int64_t line = position / attention.keys;
    const Score own = score(context, line, position % attention.keys);
    if (softmax) return probability(context, line, own);
    const bool finite_mask =
        context.judging && own.value == -kInfinity && is_finite(context.under_test(position).value);
    const Score shown = finite_mask ? hidden_by_lowest(context, position) : own;
    return {shown.value, shown.slack, 0,
            own.may_be_nonfinite ? Exemption::kNonfinite : Exemption::kNone};
  }

 private:
  [[nodiscard]] Token query_of(int64_t line) const {
    return Attention::token_of(line, attention.heads, attention.queries, false);
  }

  [[nodiscard]] Score score(const Context& context, int64_t line, int64_t key) const {
    Score result = Attention::coarsened(attention.score(context, query_of(line), key));
    // ONNX gives the softmax's operand the dtype of q.
    if (softmax && attention.narrows(context) && is_finite(result.value))
      result.slack += attention.format(context).spacing(result.value) / 2;
    return result;
  }

  /// A key may be masked with the lowest finite value. ONNX Runtime adds that to the score, and in
  /// float16 the score still changes the sum.
  [[nodiscard]] Score hidden_by_lowest(const Context& context, int64_t position) const {
    const double lowest = -context.arithmetic.result.largest();
    if (context.under_test(position).value == lowest) return {lowest};
    Attention unmasked = attention;
    unmasked.causal = false;
    unmasked.mask_input = context.inputs;
    const Score open =
        unmasked.score(context, query_of(position / attention.keys), position % attention.keys);
    return {lowest + open.value, open.slack + context.arithmetic.slack(-lowest, 0)};
  }

  [[nodiscard]] Estimate probability(const Context& context, int64_t line, const Score& own) const {
    const SoftmaxTotal total = SoftmaxTotal::from(context, 0, line);
    // As in attention, libraries differ on a query that sees no key, or whose scores are lost.
    if (total.maximum == -kInfinity) return unspecified({});
    if (is_nan(total.maximum)) return {kNaN, 0, 0, Exemption::kNonfinite};
    Weight weight = attention.probability(context, own, total);
    weight.allow_nonfinite(total.may_be_nonfinite);
    Estimate estimate{weight.value, weight.slack + weight.value * total.slack, 0, weight.exemption};
    if (attention.narrows(context) && weight.value > 0) {
      // The exponential and the total may both be rounded to that dtype before the division.
      const FloatFormat format = attention.format(context);
      estimate.allow_rounding(2 * format.roundoff() * weight.value + format.spacing(0) / 2);
    }
    return unspecified(estimate, attention.mask_absorbs(context, total.maximum));
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature) {
  signature.expect_inputs(3, 4);
  const DType dtype = signature.float_dtype(0, 3);
  const Attention attention = read_attention(signature, 0, 3);
  Plan result(Reference{attention, signature.flag("softmax")}, dtype,
              {attention.batches, attention.heads, attention.queries, attention.keys});
  result.inner_products = true;
  return result;
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"attention_scores", plan}}; }
#endif

}  // namespace firstdiff::ops::attention_scores
