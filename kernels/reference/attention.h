// What attention and its gradients share: the layout of heads, and the scores. Also compiled as
// GPU code.
#pragma once

#include "kernels/reference/weighted_sum.h"

namespace firstdiff {

/// One token of one head.
struct Token {
  int64_t batch = 0;
  int64_t head = 0;
  int64_t index = 0;
};

/// A token's features in one operand.
struct Features {
  const Operand* operand;
  int64_t start;
  int64_t step;

  double operator[](int64_t feature) const { return operand->real(start + feature * step); }
};

struct Score {
  double value = -kInfinity;  ///< Minus infinity if the key is masked.
  double slack = 0;
  double coarse = 0;  ///< The extra slack if the operands or the score itself are narrowed.
  bool may_be_nonfinite = false;
  double slope = 1;  ///< The derivative of the soft cap.
};

/// What a query's exponentials are divided by: exp(maximum + log_sum).
struct SoftmaxTotal {
  double maximum = 0;
  double log_sum = 0;
  double slack = 0;  ///< The allowed error of `log_sum`.
  bool may_be_nonfinite = false;

  [[nodiscard]] Row row() const { return {maximum, log_sum, slack, may_be_nonfinite ? 1.0 : 0.0}; }

  static SoftmaxTotal from(const Context& context, int stage, int64_t row) {
    return {context.table(stage, row, 0), context.table(stage, row, 1),
            context.table(stage, row, 2), context.table(stage, row, 3) != 0};
  }
};

struct Attention {
  int64_t batches = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t width = 0;  ///< Features in each head of q and k.
  int64_t value_width = 0;
  bool packed = false;  ///< Operands are [B, L, H * D], not [B, H, L, D].
  int32_t q_input = 0;  ///< The position of q among the inputs; k and v follow it.
  int32_t mask_input = 0;
  Dims mask_strides{};  ///< Over [B, H, queries, keys].
  bool causal = false;
  int64_t causal_offset = 0;
  double scale = 1;
  double softcap = 0;

  [[nodiscard]] constexpr int64_t group() const { return heads / kv_heads; }

  /// The token with this row-major number, in a tensor that is laid out like q or like k.
  [[nodiscard]] static Token token_of(int64_t line, int64_t count, int64_t length, bool is_packed) {
    const int64_t batch = line / count / length;
    if (is_packed) return {batch, line % count, line / count % length};
    return {batch, line / length % count, line % length};
  }

  [[nodiscard]] Token key_of(const Token& query, int64_t key) const {
    return {query.batch, query.head / group(), key};
  }

  /// Strides over [B, H, L, D] of an operand that has `features` in each head.
  [[nodiscard]] constexpr Dims strides_of(const View& view, int64_t features) const {
    const Dims& given = view.strides;
    return packed ? Dims{given[0], features * given[2], given[1], given[2]} : given;
  }

  [[nodiscard]] Features features(const Operand& operand, const Token& token, int64_t count) const {
    const Dims strides = strides_of(operand, count);
    return {&operand, token.batch * strides[0] + token.head * strides[1] + token.index * strides[2],
            strides[3]};
  }

  /// Fused kernels multiply on tensor cores. They do so for float32 too, in three TF32 parts.
  [[nodiscard]] static Arithmetic in_products(const Context& context) {
    Arithmetic arithmetic = context.arithmetic;
    arithmetic.truncating = arithmetic.compute.digits == traits_of(DType::kFloat32).digits;
    return arithmetic;
  }

  /// Like in_products(), but the operands are taken to be exact.
  [[nodiscard]] static Arithmetic in_scores(const Context& context) {
    Arithmetic arithmetic = in_products(context);
    arithmetic.operand_roundoff = 0;
    return arithmetic;
  }

  [[nodiscard]] static Sum dot(const Arithmetic& arithmetic, const Features& a, const Features& b,
                               int64_t count) {
#ifndef __CUDA_ARCH__
    if (is_plain_sum(arithmetic) && a.operand->source == nullptr && b.operand->source == nullptr &&
        a.operand->dtype == b.operand->dtype) {
      switch (a.operand->dtype) {
        case DType::kFloat32: return dot_in_place<DType::kFloat32>(a, b, count);
        case DType::kFloat16: return dot_in_place<DType::kFloat16>(a, b, count);
        case DType::kBFloat16: return dot_in_place<DType::kBFloat16>(a, b, count);
        default: break;
      }
    }
#endif
    return sum_of(arithmetic, [&](const auto& visit) {
      for (int64_t i = 0; i < count; ++i) visit(a[i] * b[i]);
    });
  }

  [[nodiscard]] Score score(const Context& context, const Token& query, int64_t key) const {
    if (causal && key > query.index + causal_offset) return {};
    const Arithmetic arithmetic = in_scores(context);
    const Sum sum = dot(arithmetic, features(context.input(q_input), query, width),
                        features(context.input(q_input + 1), key_of(query, key), width), width);
    const Estimate product = sum.estimate(arithmetic, scale);
    // Both factors of each term are rounded, and the score before and after it is scaled.
    const double roundoff = context.arithmetic.operand_roundoff;
    Score score{
        product.value, product.slack,
        roundoff * (8 * math::sqrt(sum.squares) * magnitude(scale) + 5 * magnitude(product.value)),
        product.exemption != Exemption::kNone || !is_finite(product.value)};
    if (softcap > 0) {
      const double capped = math::tanh(score.value / softcap);
      score.slope = 1 - capped * capped;
      score.value = softcap * capped;
      // Kernels on 16-bit operands use the hardware's tanh, which has 11 bits.
      const double approximation = narrows(context) ? 0x1p-11 * magnitude(score.value) : 0;
      score.slack += arithmetic.slack(softcap) + approximation;
    }
    const double bias = context.has(mask_input) ? mask_at(context, query, key) : 0;
    if (bias == -kInfinity) return {.may_be_nonfinite = score.may_be_nonfinite};
    score.value += bias;
    if (mask_absorbs(context, bias))
      return {round_to(score_format(context), score.value), 0, 0, score.may_be_nonfinite,
              score.slope};
    score.slack += arithmetic.slack(magnitude(score.value)) + arithmetic.slack(magnitude(bias));
    if (bias != 0) score.coarse += 4 * roundoff * magnitude(score.value);
    return score;
  }

  /// Whether a mask is so large that a score which it is added to keeps no fraction. If a query has
  /// no other keys, kernels differ: they may scale by log2(e) first, and so overflow.
  [[nodiscard]] bool mask_absorbs(const Context& context, double size) const {
    return context.has(mask_input) && is_finite(size) && score_format(context).spacing(size) >= 1;
  }

  /// exp(score - total), without the score's coarse errors.
  [[nodiscard]] Weight probability(const Context& context, const Score& score,
                                   const SoftmaxTotal& total) const {
    Weight weight;
    weight.allow_nonfinite(score.may_be_nonfinite);
    if (score.value == -kInfinity) return weight;
    const Arithmetic arithmetic = in_scores(context);
    const bool absorbed = mask_absorbs(context, total.maximum);
    // An absolute error in the exponent is a relative one in the result, which is at most 1.
    const double shift = (absorbed ? 0 : magnitude(total.maximum)) + total.log_sum;
    const double error = score.slack + arithmetic.slack(shift + 1);
    const double exponent = score.value - total.maximum - total.log_sum;
    weight.value = math::exp(exponent);
    weight.slack = math::min(1.0, error * math::exp(exponent + 2 * error)) + arithmetic.underflow();
    if (absorbed) weight.exemption = Exemption::kDisputed;
    return weight;
  }

  /// The softmax's denominator for the scores score_of(0) to score_of(keys - 1).
  template <class ScoreOf>
  [[nodiscard]] SoftmaxTotal total_of(const Context& context, const ScoreOf& score_of) const {
    SoftmaxTotal total{-kInfinity};
    for (int64_t key = 0; key < keys; ++key) {
      const Score each = score_of(key);
      if (!(each.value < kInfinity)) return {kNaN, 0, 0, true};
      total.maximum = math::max(total.maximum, each.value);
      total.may_be_nonfinite |= each.may_be_nonfinite;
    }
    if (total.maximum == -kInfinity) return total;
    const Sum sum = sum_of(context.arithmetic, [&](const auto& visit) {
      for (int64_t key = 0; key < keys; ++key) {
        const double value = score_of(key).value;
        if (value > -kInfinity) visit(math::exp(value - total.maximum));
      }
    });
    total.log_sum = math::log(sum.total);
    total.slack = sum.slack(in_scores(context)) / sum.total;
    for (int64_t key = 0; key < keys; ++key) {
      const Score each = score_of(key);
      const double moved = probability(context, each, total).slack;
      // A probability's slack is capped at 1, but the logarithm's grows on with the score's.
      total.slack += moved < 1 ? moved : math::max(1.0, 2 * each.slack);
    }
    // A kernel may add up the narrowed exponentials, and may narrow their total too.
    if (narrows(context)) total.slack += format(context).roundoff();
    total.slack += 2 * context.arithmetic.operand_roundoff;
    return total;
  }

  /// The score with `coarse` added to its slack.
  [[nodiscard]] static Score coarsened(Score score) {
    score.slack += score.coarse;
    return score;
  }

  [[nodiscard]] FloatFormat score_format(const Context& context) const {
    return format_of(compute_dtype(context.input(q_input).dtype));
  }
  [[nodiscard]] FloatFormat format(const Context& context) const {
    return format_of(context.input(q_input).dtype);
  }
  [[nodiscard]] bool narrows(const Context& context) const { return format(context).is_narrow(); }

  /// The weight as the second product takes it: rounded to the operands' dtype. A kernel may round
  /// it before it is multiplied by `factor`, or after.
  [[nodiscard]] Weight narrowed(const Context& context, Weight weight, double factor = 1) const {
    const FloatFormat narrow = format(context);
    const double size = magnitude(weight.value) + weight.slack + weight.rounding;
    const double smallest = narrow.spacing(0) / 2 * math::max(1.0, magnitude(factor));
    weight.value *= factor;
    weight.slack *= magnitude(factor);
    if (!narrows(context)) return weight;
    weight.rounding = weight.rounding * magnitude(factor) +
                      math::max(narrow.roundoff() * magnitude(weight.value),
                                math::min(size * magnitude(factor), smallest));
    weight.allow_nonfinite(size * math::max(1.0, magnitude(factor)) > narrow.largest());
    return weight;
  }

 private:
  /// dot() as a loop without calls or branches, which is much faster on a CPU.
  template <DType kType>
  [[nodiscard, gnu::flatten]] static Sum dot_in_place(const Features& a, const Features& b,
                                                      int64_t count) {
    const auto at = [](const Features& features, int64_t i) {
      return features.operand->real_in_place<kType>(features.start + i * features.step);
    };
    Sum sum;
    for (int64_t i = 0; i < count; ++i) sum.add(at(a, i) * at(b, i));
    return sum;
  }

  [[nodiscard]] double mask_at(const Context& context, const Token& query, int64_t key) const {
    const Operand& mask = context.input(mask_input);
    const double value = mask.real(query.batch * mask_strides[0] + query.head * mask_strides[1] +
                                   query.index * mask_strides[2] + key * mask_strides[3]);
    if (mask.dtype != DType::kBool) return value;
    return value != 0 ? 0 : -kInfinity;
  }
};

}  // namespace firstdiff
