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
  double slope = 1;  ///< The derivative of the soft cap.
  bool may_be_nonfinite = false;
};

/// From here on float32 has no fractions, so a mask this low swallows the scores, and the rounding
/// of a score minus its row's largest may overflow the exponential.
constexpr double kLostScores = 0x1p24;

struct Attention {
  int64_t batches = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t width = 0;  ///< Of q and k.
  int64_t value_width = 0;
  bool packed = false;  ///< Operands are [B, L, H * D], not [B, H, L, D].
  int32_t q_input = 0;  ///< k and v follow it.
  int32_t mask_input = 0;
  Dims mask_strides{};  ///< Over [B, H, queries, keys].
  bool causal = false;
  int64_t causal_offset = 0;
  double scale = 1;
  double softcap = 0;

  [[nodiscard]] constexpr int64_t group() const { return heads / kv_heads; }

  /// The token of the line with this row-major number, in a tensor that lies like q or like k.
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

  /// Fused kernels multiply on tensor cores, float32 too: in three TF32 parts.
  [[nodiscard]] static Arithmetic in_products(const Context& context) {
    Arithmetic arithmetic = context.arithmetic;
    arithmetic.truncating = arithmetic.compute.digits == 24;
    return arithmetic;
  }

  [[nodiscard]] static Estimate dot(const Context& context, const Features& a, const Features& b,
                                    int64_t count) {
    const Arithmetic arithmetic = in_products(context);
    return sum_of(arithmetic,
                  [&](const auto& visit) {
                    for (int64_t i = 0; i < count; ++i) visit(a[i] * b[i]);
                  })
        .estimate(arithmetic);
  }

  [[nodiscard]] Score score(const Context& context, const Token& query, int64_t key) const {
    if (causal && key > query.index + causal_offset) return {};
    const Estimate product =
        dot(context, features(context.input(q_input), query, width),
            features(context.input(q_input + 1), key_of(query, key), width), width);
    const Arithmetic& arithmetic = context.arithmetic;
    Score score{product.value * scale, product.slack * magnitude(scale), 1,
                product.leeway != Leeway::kNone || !is_finite(product.value)};
    if (softcap > 0) {
      const double capped = math::tanh(score.value / softcap);
      score.slope = 1 - capped * capped;
      score.value = softcap * capped;
      // Kernels on 16-bit operands use the hardware's tanh, which has 11 bits.
      const double approximation = narrows(context) ? 0x1p-11 * magnitude(score.value) : 0;
      score.slack += arithmetic.slack(softcap, 0) + approximation;
    }
    const double bias = context.has(mask_input) ? mask_at(context, query, key) : 0;
    if (bias == -kInfinity) return {.may_be_nonfinite = score.may_be_nonfinite};
    score.value += bias;
    score.slack += arithmetic.slack(magnitude(score.value)) + arithmetic.slack(magnitude(bias));
    return score;
  }

  /// exp(score - shift), where the shift brings each row's total to 1.
  [[nodiscard]] static Weight probability(const Context& context, const Score& score,
                                          double shift) {
    if (score.value == -kInfinity) return {.may_be_nonfinite = score.may_be_nonfinite};
    // An absolute error in the exponent is a relative one in the result, and none passes 1.
    const double error = score.slack + context.arithmetic.slack(magnitude(shift) + 1, 1);
    const double exponent = score.value - shift;
    const double slack = math::min(1.0, error * math::exp(exponent + 2 * error));
    return {math::exp(exponent), slack + context.arithmetic.underflow(), 0,
            score.may_be_nonfinite || magnitude(shift) >= kLostScores};
  }

  [[nodiscard]] FloatFormat format(const Context& context) const {
    return format_of(context.input(q_input).dtype);
  }
  [[nodiscard]] bool narrows(const Context& context) const { return format(context).digits < 24; }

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
    weight.may_be_nonfinite |= size * math::max(1.0, magnitude(factor)) > narrow.largest();
    return weight;
  }

 private:
  [[nodiscard]] double mask_at(const Context& context, const Token& query, int64_t key) const {
    const Operand& mask = context.input(mask_input);
    const double value = mask.real(query.batch * mask_strides[0] + query.head * mask_strides[1] +
                                   query.index * mask_strides[2] + key * mask_strides[3]);
    if (mask.dtype != DType::kBool) return value;
    return value != 0 ? 0 : -kInfinity;
  }
};

}  // namespace firstdiff
