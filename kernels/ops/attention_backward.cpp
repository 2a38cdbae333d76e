// The gradients of attention, from the output y and the logsumexp that its forward pass gave:
//   P = exp(scores - logsumexp),  dS = P * (dy @ v^T - sum(dy * y))
//   dq = scale * dS @ k,  dk = scale * dS^T @ q,  dv = P^T @ dy,  dmask = dS
#include "kernels/reference/attention.h"
#include "kernels/shapes/op.h"
#ifndef __CUDA_ARCH__
#include "kernels/shapes/attention_rule.h"
#endif

namespace firstdiff::ops::attention_backward {

enum Input { kDy, kQ, kK, kV, kY, kLogsumexp, kMask, kInputs };
enum Gradient : int32_t { kOfQ, kOfK, kOfV, kOfMask, kGradients };

/// A line is one token's gradient, and the table has the weights of its sum: one for each key, or
/// for each query of each head that shares the token.
struct Reference {
  static constexpr const char* kModule = "attention_backward";
  static constexpr int kStages = 1;

  Attention attention;
  std::array<Gradient, kGradients> outputs{};

  [[nodiscard]] int64_t line_length(const Context& context) const {
    if (gradient(context) == kOfMask) return attention.keys;
    return gradient(context) == kOfV ? attention.value_width : attention.width;
  }

  [[nodiscard]] int64_t table_rows(const Context& /*context*/, int /*stage*/) const {
    return attention.batches * attention.heads * attention.queries * attention.keys;
  }

  [[nodiscard]] Row table_row(const Context& context, int /*stage*/, int64_t row) const {
    const int64_t term = row % terms(context);
    const Token token = token_of(context, row / terms(context));
    const Token query = of_keys(context) ? query_of(token, term) : token;
    return weight(context, query, of_keys(context) ? token.index : term).row();
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    if (gradient(context) == kOfMask) {
      const Weight stored = Weight::from(context, 0, position);
      return {stored.value, stored.slack + stored.rounding, 0, stored.exemption, stored.rounding};
    }
    const int64_t line = position / line_length(context);
    const int64_t feature = position % line_length(context);
    if (!of_keys(context) || attention.group() == 1)
      return sum(context, line, feature, 0, terms(context));

    // Each head's share may be rounded to the dtype before the shares are added.
    Estimate total;
    for (int64_t head = 0; head < attention.group(); ++head) {
      const Estimate share =
          sum(context, line, feature, head * attention.queries, attention.queries);
      const double size = magnitude(share.value) + share.slack;
      total.value += share.value;
      total.slack += share.slack + context.arithmetic.slack(magnitude(total.value), 0);
      total.allow_rounding(context.arithmetic.result.spacing(size) / 2);
      total.exemption = math::max(total.exemption, share.exemption);
      if (size > context.arithmetic.result.largest())
        total.exemption = math::max(total.exemption, Exemption::kNonfinite);
    }
    return total;
  }

 private:
  [[nodiscard]] Gradient gradient(const Context& context) const { return outputs[context.output]; }

  [[nodiscard]] bool of_keys(const Context& context) const {
    return gradient(context) == kOfK || gradient(context) == kOfV;
  }

  [[nodiscard]] int64_t terms(const Context& context) const {
    return of_keys(context) ? attention.group() * attention.queries : attention.keys;
  }

  [[nodiscard]] Token token_of(const Context& context, int64_t line) const {
    const bool packed = attention.packed && gradient(context) != kOfMask;
    if (of_keys(context))
      return Attention::token_of(line, attention.kv_heads, attention.keys, packed);
    return Attention::token_of(line, attention.heads, attention.queries, packed);
  }

  [[nodiscard]] Token query_of(const Token& key, int64_t term) const {
    return {key.batch, key.head * attention.group() + term / attention.queries,
            term % attention.queries};
  }

  [[nodiscard]] Weight weight(const Context& context, const Token& query, int64_t key) const {
    const Operand& totals = context.input(kLogsumexp);
    const double shift = totals.real(totals.at(Dims{query.batch, query.head, query.index}));
    // Only fused kernels take 16-bit operands here, and they always keep the scores in float32.
    const bool fused = attention.narrows(context);
    Score score = attention.score(context, query, key);
    if (!fused) score = Attention::coarsened(score);
    // If the lowest finite mask overflowed in the forward pass, that saw no key for this query.
    if (shift == -kInfinity && score.value < 0 && attention.mask_absorbs(context, score.value))
      score.value = -kInfinity;
    Weight p = attention.probability(context, score, {shift});
    p.allow_nonfinite(is_nan(shift));
    if (shift == -kInfinity) p.exemption = Exemption::kDoubtful;  // The formula gives NaN.
    p = attention.narrowed(context, p);
    if (gradient(context) == kOfV) return p;

    const Arithmetic arithmetic =
        fused ? Attention::in_scores(context) : Attention::in_products(context);
    const auto with_dy = [&](Input other, const Token& token) {
      const int64_t count = attention.value_width;
      return Attention::dot(arithmetic, attention.features(context.input(kDy), query, count),
                            attention.features(context.input(other), token, count), count)
          .estimate(arithmetic);
    };
    const Estimate own = with_dy(kV, attention.key_of(query, key));
    const Estimate mean = with_dy(kY, query);
    const double excess = own.value - mean.value;
    p.allow_nonfinite(!is_finite(excess) || own.exemption != Exemption::kNone ||
                      mean.exemption != Exemption::kNone);
    if (score.value == -kInfinity) return {.exemption = p.exemption};
    // Kernels may reuse the P that they narrowed for dv.
    Weight ds{p.value * excess,
              p.slack * magnitude(excess) + (p.value + p.slack) * (own.slack + mean.slack),
              p.rounding * magnitude(excess), p.exemption};
    if (gradient(context) == kOfMask) return ds;
    if (attention.softcap > 0) {
      ds.slack += magnitude(ds.value) * 2 * score.slack / attention.softcap;
      ds.value *= score.slope;
    }
    return attention.narrowed(context, ds, attention.scale);
  }

  /// The sum of `count` terms from `first` on, which lie within one head.
  [[nodiscard]] Estimate sum(const Context& context, int64_t line, int64_t feature, int64_t first,
                             int64_t count) const {
    if (count == 0) return {};
    const Token token = token_of(context, line);
    const Operand& x = context.input(std::array<Input, 3>{kK, kQ, kDy}[gradient(context)]);
    const Features features = attention.features(
        x, of_keys(context) ? query_of(token, first) : attention.key_of(token, 0),
        line_length(context));
    const int64_t start = features.start + feature * features.step;
    const int64_t step = attention.strides_of(x, line_length(context))[2];
    const int64_t row = line * terms(context) + first;
    Estimate estimate = weighted_sum(
        Attention::in_products(context), attention.format(context), [&](const auto& visit) {
          for (int64_t i = 0; i < count; ++i)
            visit(Weight::from(context, 0, row + i), x.real(start + i * step));
        });
    if (attention.narrows(context) && context.arithmetic.operand_roundoff > 0) {
      // PyTorch's CPU kernel stores the sum after each 32 terms or more, even as a subnormal.
      const auto stores = static_cast<double>(math::divide_up(count, 32));
      estimate.allow_rounding(stores * attention.format(context).spacing(0) / 2);
    }
    return estimate;
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature) {
  signature.expect_inputs(kMask, kInputs);
  const DType dtype = signature.float_dtype(kDy, kLogsumexp);
  Reference reference{read_attention(signature, kQ, kMask)};
  const Attention& attention = reference.attention;
  const Shape output = attention_output_shape(attention);
  if (signature.shape(kDy) != output || signature.shape(kY) != output)
    signature.reject("dy and y need the shape of the forward output, {}", shape_text(output));
  const Shape lines{attention.batches, attention.heads, attention.queries};
  if (signature.shape(kLogsumexp) != lines || !is_float(signature.input(kLogsumexp).dtype))
    signature.reject("logsumexp needs one float for each query: {}", shape_text(lines));

  const Shape wanted = signature.has("gradients") ? signature.integers("gradients", kGradients, 0)
                                                  : Shape{1, 1, 1, 0};
  std::vector<OutputType> outputs;
  for (const Gradient gradient : {kOfQ, kOfK, kOfV, kOfMask}) {
    if (wanted[gradient] == 0) continue;
    reference.outputs[outputs.size()] = gradient;
    outputs.push_back(
        {{dtype, gradient == kOfMask ? Shape{lines[0], lines[1], lines[2], attention.keys}
                                     : signature.shape(kQ + static_cast<int>(gradient))}});
  }
  if (outputs.empty()) signature.reject("'gradients' asks for none");
  Plan result(reference, outputs);
  result.inner_products = true;
  result.cancels = true;
  if (std::max(attention.keys, attention.group() * attention.queries) > kShortestSplitSum)
    result.stepwise_outputs = {0, 1, 2, 3};
  result.doubt = kQueryWithoutKeys;
  return result;
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"attention_backward", plan}}; }
#endif

}  // namespace firstdiff::ops::attention_backward
