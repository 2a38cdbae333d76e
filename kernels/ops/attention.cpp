// Scaled dot-product attention: softmax(scale * q @ k^T + mask) @ v.
#include "kernels/reference/attention.h"

#include "kernels/shapes/op.h"
#ifndef __CUDA_ARCH__
#include "kernels/shapes/attention_rule.h"
#endif

namespace firstdiff::ops::attention {

/// A line is one query's output. Output 1 is the logarithm of each query's total.
struct Reference {
  static constexpr const char* kModule = "attention";
  enum Stage { kScores, kTotals, kWeights, kStages };

  Attention attention;
  bool finite_mask = false;  ///< A library may hide a key by adding a finite number to its score.

  [[nodiscard]] int64_t line_length(const Context& context) const {
    return context.output == 0 ? attention.value_width : 1;
  }

  [[nodiscard]] int64_t table_rows(const Context& context, int stage) const {
    const int64_t lines = attention.batches * attention.heads * attention.queries;
    if (stage == kWeights && context.output == 1) return 0;
    return stage == kTotals ? lines : lines * attention.keys;
  }

  [[nodiscard]] Row table_row(const Context& context, int stage, int64_t row) const {
    if (stage == kTotals) {
      const auto score = [&](int64_t key) {
        const Score stored = score_at(context, row * attention.keys + key);
        return context.output == 1 ? Attention::coarsened(stored) : stored;
      };
      return attention.total_of(context, score).row();
    }
    const int64_t line = row / attention.keys;
    if (stage == kScores) {
      const Score score = attention.score(context, query_of(context, line), row % attention.keys);
      return {score.value, score.slack, score.coarse, score.may_be_nonfinite ? 1.0 : 0.0};
    }
    const SoftmaxTotal total = SoftmaxTotal::from(context, kTotals, line);
    const Weight weight = total.maximum == -kInfinity
                              ? Weight{1 / static_cast<double>(attention.keys)}
                              : attention.probability(context, score_at(context, row), total);
    return attention.narrowed(context, weight).row();
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const int64_t line = position / line_length(context);
    const SoftmaxTotal total = SoftmaxTotal::from(context, kTotals, line);
    // A query that sees no key gives NaN, zeros or the mean of v, depending on the library.
    const bool sees_no_key =
        total.maximum == -kInfinity || attention.mask_absorbs(context, total.maximum);
    Estimate estimate{total.maximum + total.log_sum, total.slack};
    if (context.output == 0) {
      estimate = mix(context, line, position % attention.value_width, total);
      estimate.slack += magnitude(estimate.value) * math::min(total.slack, 1.0);
    }
    if (total.may_be_nonfinite)
      estimate.exemption = math::max(estimate.exemption, Exemption::kNonfinite);
    if (!sees_no_key) return estimate;
    const double value = context.judging ? context.under_test(position).value : 0;
    estimate.exemption = Exemption::kDisputed;
    return unspecified(estimate, context.output == 1 || value == 0 || !is_finite(value) ||
                                     (finite_mask && is_mix_of_values(context, position, value)));
  }

 private:
  /// Whether some weights of the keys give this element of y.
  [[nodiscard]] bool is_mix_of_values(const Context& context, int64_t position, double y) const {
    const Operand& v = context.input(2);
    const Token first = attention.key_of(query_of(context, position / attention.value_width), 0);
    const Features values = attention.features(v, first, attention.value_width);
    const int64_t start = values.start + position % attention.value_width * values.step;
    const int64_t step = attention.strides_of(v, attention.value_width)[2];
    const double margin = context.arithmetic.result.spacing(y);
    bool has_lower = false;
    bool has_higher = false;
    for (int64_t key = 0; key < attention.keys; ++key) {
      has_lower |= v.real(start + key * step) <= y + margin;
      has_higher |= v.real(start + key * step) >= y - margin;
    }
    return has_lower && has_higher;
  }

  [[nodiscard]] Token query_of(const Context& context, int64_t line) const {
    return Attention::token_of(line, attention.heads, attention.queries,
                               attention.packed && context.output == 0);
  }

  static Score score_at(const Context& context, int64_t row) {
    return {context.table(kScores, row, 0), context.table(kScores, row, 1),
            context.table(kScores, row, 2), context.table(kScores, row, 3) != 0};
  }

  /// A score's error changes the output y in proportion to how far its key's value is from y.
  template <class ValueOf>
  [[nodiscard]] double coarse_error(const Context& context, int64_t line, const SoftmaxTotal& total,
                                    double y, const ValueOf& value_of) const {
    ErrorGroups groups;
    double scaled = 0;
    for (int64_t key = 0; key < attention.keys; ++key) {
      const Score score = score_at(context, line * attention.keys + key);
      const double distance = value_of(key) - y;
      if (score.value == -kInfinity || !is_finite(distance)) continue;
      const double exponent = score.value - total.maximum - total.log_sum;
      groups.add(score.value,
                 math::min(1.0, score.coarse * math::exp(exponent + score.coarse)) * distance);
      if (math::exp(exponent) > 0) scaled += math::exp(exponent) * exponent * distance;
    }
    // Truncated factors, or a rounded scale, shrink all scores alike.
    return math::sqrt(groups.squares()) +
           4 * context.arithmetic.operand_roundoff * magnitude(scaled);
  }

  [[nodiscard]] Estimate mix(const Context& context, int64_t line, int64_t feature,
                             const SoftmaxTotal& total) const {
    const Operand& v = context.input(2);
    const Token first = attention.key_of(query_of(context, line), 0);
    const Features values = attention.features(v, first, attention.value_width);
    const int64_t start = values.start + feature * values.step;
    const int64_t step = attention.strides_of(v, attention.value_width)[2];
    const auto value_of = [&](int64_t key) { return v.real(start + key * step); };
    Estimate estimate = weighted_sum(
        Attention::in_products(context), attention.format(context), [&](const auto& visit) {
          for (int64_t key = 0; key < attention.keys; ++key)
            visit(Weight::from(context, kWeights, line * attention.keys + key), value_of(key));
        });
    if (context.arithmetic.operand_roundoff > 0)
      estimate.slack += coarse_error(context, line, total, estimate.value, value_of);
    return estimate;
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature) {
  signature.expect_inputs(3, 4);
  const DType dtype = signature.float_dtype(0, 3);
  const Attention attention = read_attention(signature, 0, 3);
  Plan result(Reference{attention, signature.flag("finite_mask")}, dtype,
              attention_output_shape(attention));
  if (signature.flag("logsumexp")) {
    result.outputs.push_back(
        {{compute_dtype(dtype), {attention.batches, attention.heads, attention.queries}}});
  }
  result.inner_products = true;
  result.stepwise_outputs = {0, 1};
  result.doubt = kQueryWithoutKeys;
  return result;
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"attention", plan}}; }
#endif

}  // namespace firstdiff::ops::attention
