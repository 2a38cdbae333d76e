// Scaled dot-product attention: softmax(scale * q @ k^T + mask) @ v.
#include "kernels/ops/attention.h"

#include "kernels/op.h"
#ifndef __CUDA_ARCH__
#include "kernels/attention_rule.h"
#endif

namespace firstdiff::ops::attention {

/// A line is one query's output. Output 1 is the logarithm of each query's total.
struct Reference {
  static constexpr const char* kModule = "attention";
  enum Stage { kScores, kTotals, kWeights, kStages };
  enum Column { kLogTotal, kLogSlack, kMayBeNonfinite };

  Attention attention;

  [[nodiscard]] int64_t line_length(const Context& context) const {
    return context.output == 0 ? attention.value_width : 1;
  }

  [[nodiscard]] int64_t table_rows(const Context& context, int stage) const {
    const int64_t lines = attention.batches * attention.heads * attention.queries;
    if (stage == kWeights && context.output == 1) return 0;
    return stage == kTotals ? lines : lines * attention.keys;
  }

  [[nodiscard]] Row table_row(const Context& context, int stage, int64_t row) const {
    if (stage == kTotals) return totals(context, row);
    const int64_t line = row / attention.keys;
    if (stage == kWeights) {
      const double shift = context.table(kTotals, line, kLogTotal);
      return attention
          .narrowed(context, Attention::probability(context, score_at(context, row), shift))
          .row();
    }
    const Score score = attention.score(context, query_of(context, line), row % attention.keys);
    return Weight{score.value, score.slack, 0, score.may_be_nonfinite}.row();
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const int64_t line = position / line_length(context);
    const double log_total = context.table(kTotals, line, kLogTotal);
    const double relative = context.table(kTotals, line, kLogSlack);
    // A query that sees no key gives NaN, zeros or the mean of v, depending on the library. So does
    // one whose mask is so low throughout that float32 loses the scores in it.
    if (log_total == -kInfinity) return unspecified({context.output == 0 ? 0 : log_total});
    Estimate estimate{log_total, relative};
    if (context.output == 0) {
      estimate = mix(context, line, position % attention.value_width);
      estimate.slack += magnitude(estimate.value) * relative;
    }
    if (context.table(kTotals, line, kMayBeNonfinite) != 0) estimate.leeway = Leeway::kNonfinite;
    return unspecified(estimate, log_total < -kLostScores && context.has(attention.mask_input));
  }

 private:
  [[nodiscard]] Token query_of(const Context& context, int64_t line) const {
    return Attention::token_of(line, attention.heads, attention.queries,
                               attention.packed && context.output == 0);
  }

  static Score score_at(const Context& context, int64_t row) {
    const Weight stored = Weight::from(context, kScores, row);
    return {stored.value, stored.slack, 1, stored.may_be_nonfinite};
  }

  [[nodiscard]] Row totals(const Context& context, int64_t line) const {
    const auto score = [&](int64_t key) { return score_at(context, line * attention.keys + key); };
    double maximum = -kInfinity;
    for (int64_t key = 0; key < attention.keys; ++key) {
      const double value = score(key).value;
      if (!(value < kInfinity)) return {kNaN, 0, 1};
      maximum = math::max(maximum, value);
    }
    if (maximum == -kInfinity) return {maximum};
    const Sum sum = sum_of(context.arithmetic, [&](const auto& visit) {
      for (int64_t key = 0; key < attention.keys; ++key) {
        if (score(key).value > -kInfinity) visit(math::exp(score(key).value - maximum));
      }
    });
    const double log_total = maximum + math::log(sum.total);
    double slack = sum.slack(context.arithmetic) / sum.total;
    bool may_be_nonfinite = false;
    for (int64_t key = 0; key < attention.keys; ++key) {
      const Weight weight = Attention::probability(context, score(key), log_total);
      // The logarithm goes on following a score's error where a probability has reached 1.
      slack += weight.slack < 1 ? weight.slack : math::max(1.0, 2 * score(key).slack);
      may_be_nonfinite |= weight.may_be_nonfinite;
    }
    // The total may be that of the exponentials as they were narrowed.
    if (attention.narrows(context)) slack += attention.format(context).roundoff();
    return {log_total, context.output == 0 ? math::min(slack, 1.0) : slack,
            may_be_nonfinite ? 1.0 : 0.0};
  }

  [[nodiscard]] Estimate mix(const Context& context, int64_t line, int64_t feature) const {
    const Operand& v = context.input(2);
    const Token first = attention.key_of(query_of(context, line), 0);
    const Features values = attention.features(v, first, attention.value_width);
    const int64_t start = values.start + feature * values.step;
    const int64_t step = attention.strides_of(v, attention.value_width)[2];
    return weighted_sum(Attention::in_products(context), attention.format(context),
                        [&](const auto& visit) {
                          for (int64_t key = 0; key < attention.keys; ++key) {
                            visit(Weight::from(context, kWeights, line * attention.keys + key),
                                  v.real(start + key * step));
                          }
                        });
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature) {
  signature.expect_inputs(3, 4);
  const DType dtype = signature.float_dtype(0, 3);
  const Attention attention = read_attention(signature, 0, 3);
  Plan result(Reference{attention}, dtype, attention_output_shape(attention));
  if (signature.flag("logsumexp")) {
    result.outputs.push_back(
        {{score_dtype(dtype), {attention.batches, attention.heads, attention.queries}}});
  }
  result.inner_products = true;
  return result;
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"attention", plan}}; }
#endif

}  // namespace firstdiff::ops::attention
