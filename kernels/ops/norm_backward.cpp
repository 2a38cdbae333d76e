// The gradients of the normalisations, for the saved statistics as they are given.
// docs/internals/norms.md derives the allowed errors.
#include "kernels/ops/norm_sets.h"
#ifndef __CUDA_ARCH__
#include "kernels/ops/norm_shapes.h"
#endif

namespace firstdiff::ops::norm_backward {

enum Input { kDy, kX, kMean };
enum class Result { kDx, kDscale, kDbias };

/// What is summed. With g = dy * scale, dx needs sums over the sets that share statistics, and the
/// other gradients are sums over those that share a parameter.
enum Term {
  kG,
  kGCentred,  ///< g * (x - mean)
  kDyAlone,
  kDyCentred,  ///< dy * (x - mean) * rstd
  kDyMean,     ///< dy * mean * rstd
  kTermsWithStages,
  kGRaw,   ///< g * x
  kDyRaw,  ///< dy * x * rstd
};

struct Reference {
  static constexpr const char* kModule = "norm_backward";
  /// A stage for each Term, then one with the fit of dx = rstd * (g - shift - slope * (x - mean)).
  static constexpr int kFit = kTermsWithStages;
  static constexpr int kStages = kFit + 1;
  enum Column { kShift, kShiftSlack, kSlope, kSlopeSlack };

  NormSets sets;
  bool centred = true;   ///< If not, the operand `mean` is missing and counts as 0.
  bool training = true;  ///< If not, the statistics are constants, and a variance stands for rstd.
  double epsilon = 0;
  std::array<Result, 3> results{};

  [[nodiscard]] int rstd_input() const { return centred ? kMean + 1 : kMean; }
  [[nodiscard]] int scale_input() const { return rstd_input() + 1; }

  [[nodiscard]] int64_t table_rows(const Context& context, int stage) const {
    const Result served = stage == kFit || stage <= kGCentred ? Result::kDx
                          : stage == kDyAlone                 ? Result::kDbias
                                                              : Result::kDscale;
    if (served != results[context.output]) return 0;
    if (served == Result::kDx && !training) return 0;
    return stage == kFit ? sets.statistics.count : sets_of(stage).segment_rows(context);
  }

  [[nodiscard]] Row table_row(const Context& context, int stage, int64_t row) const {
    if (stage == kFit) return fit(context, row);
    return sets_of(stage).segment(row, Terms{*this, context, static_cast<Term>(stage)});
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Result result = results[context.output];
    if (result == Result::kDx) return input_gradient(context, position);
    if (result == Result::kDscale) return scale_gradient(context, position);
    Estimate total = sum(context, kDyAlone, position).estimate(context.arithmetic);
    // cuDNN keeps a running mean, which an infinite term turns into NaN.
    if (!is_finite(total.value)) total.exemption = Exemption::kNonfinite;
    return total;
  }

 private:
  struct Terms {
    const Reference& op;
    const Context& context;
    Term term;

    double operator()(int64_t set, int64_t position) const {
      const double dy = context.value(kDy, position);
      if (term == kDyAlone) return dy;
      const bool of_g = term <= kGCentred || term == kGRaw;
      if (!of_g) set = op.sets.statistics.set_of(position);
      const double weight = dy * (of_g ? op.scale(context, position) : op.rstd(context, set));
      if (term == kG) return weight;
      if (term == kDyMean) return weight * op.mean(context, set);
      const double x = context.value(kX, position);
      return weight * (term >= kGRaw ? x : x - op.mean(context, set));
    }
  };

  [[nodiscard]] const Sets& sets_of(int term) const {
    return term <= kGCentred || term == kGRaw ? sets.statistics : sets.parameters;
  }

  [[nodiscard]] Sum sum(const Context& context, Term term, int64_t set) const {
    return sets_of(term).sum(context, term, set, Terms{*this, context, term});
  }

  [[nodiscard]] double mean(const Context& context, int64_t set) const {
    return centred ? context.value(kMean, set) : 0;
  }

  [[nodiscard]] double rstd(const Context& context, int64_t set) const {
    const double given = context.value(rstd_input(), set);
    return training ? given : 1 / math::sqrt(given + epsilon);
  }

  [[nodiscard]] double scale(const Context& context, int64_t position) const {
    if (!context.has(scale_input())) return 1;
    return context.value(scale_input(), sets.parameters.set_of(position));
  }

  /// A kernel may split a sum over x - mean into a sum over x and one over the mean. This is the
  /// slack for that. The sum over x is no larger than the other two together.
  [[nodiscard]] double split_slack(const Context& context, const Sum& centred_sum,
                                   double mean_slack, Term raw, int64_t set) const {
    const Arithmetic& arithmetic = context.arithmetic;
    const double slack = centred_sum.slack(arithmetic) + mean_slack;
    if (!arithmetic.thorough || !centred) return slack + mean_slack;
    return math::max(slack, sum(context, raw, set).slack(arithmetic)) + mean_slack;
  }

  /// Products that are kept in float16 lose up to half of its smallest step, whatever their size.
  [[nodiscard]] static double lost_products(const Context& context, int64_t count) {
    if (context.arithmetic.operand_roundoff == 0) return 0;
    const double step = format_of(context.input(kX).dtype).spacing(0);
    return kNoiseMultiple * math::sqrt(static_cast<double>(count) / 12) * step;
  }

  [[nodiscard]] Row fit(const Context& context, int64_t set) const {
    const int64_t length = sets.statistics.length();
    const Sum g = centred ? sum(context, kG, set) : Sum{};
    const Sum products = sum(context, kGCentred, set);
    const double g_slack = g.slack(context.arithmetic);
    const double slack =
        split_slack(context, products, magnitude(mean(context, set)) * g_slack, kGRaw, set) +
        lost_products(context, length);
    const double share = 1 / static_cast<double>(length);
    const double r = magnitude(rstd(context, set));
    const double slope = products.total * r * r * share;
    // Kernels form rstd^3, which underflows long before rstd does.
    const double flushed = math::min(1.0, context.arithmetic.underflow() / (r * r * r));
    return {g.total * share, g_slack * share, slope,
            slack * r * r * share + magnitude(slope) * flushed};
  }

  [[nodiscard]] Estimate input_gradient(const Context& context, int64_t position) const {
    const Arithmetic& arithmetic = context.arithmetic;
    const int64_t set = sets.statistics.set_of(position);
    const double r = rstd(context, set);
    const double g = context.value(kDy, position) * scale(context, position);
    if (!training) return {g * r, arithmetic.slack(2 * magnitude(g * r))};
    const double x = context.value(kX, position);
    const double deviation = x - mean(context, set);
    const double reach = magnitude(x) + magnitude(mean(context, set));
    const double shift = context.table(kFit, set, kShift);
    const double slope = context.table(kFit, set, kSlope);
    const double slope_slack = context.table(kFit, set, kSlopeSlack);
    // Kernels compute a * dy + b * x + c, where c includes -b * mean. The terms that cancel have
    // the computed b, which is pure error if x is constant. A tiny b may be flushed to zero.
    const double steepest = magnitude(slope) + slope_slack;
    const double parts = magnitude(g) + magnitude(shift) + steepest * reach;
    const double slack = context.table(kFit, set, kShiftSlack) +
                         slope_slack * magnitude(deviation) +
                         arithmetic.slack(1.5 * parts, 1.5 * (parts - slope_slack * reach));
    // Kernels multiply by the length before they divide by it, and form rstd^3.
    const double gain = math::max(magnitude(r), 1.0);
    const double largest = (parts + steepest * (1 + 1 / math::square(r))) * gain *
                           static_cast<double>(sets.statistics.length());
    return {r * (g - shift - slope * deviation),
            magnitude(r) * slack + arithmetic.underflow() * (1 + reach), 0,
            overflow_exemption(arithmetic, largest + gain * gain * gain)};
  }

  [[nodiscard]] Estimate scale_gradient(const Context& context, int64_t set) const {
    const Arithmetic& arithmetic = context.arithmetic;
    const Sum products = sum(context, kDyCentred, set);
    const Sum means = centred ? sum(context, kDyMean, set) : Sum{};
    Estimate estimate = products.estimate(arithmetic);
    estimate.slack = split_slack(context, products, means.slack(arithmetic), kDyRaw, set);
    if (!training) estimate.slack += arithmetic.slack(magnitude(estimate.value));  // For rstd.
    // Where a channel has one rstd, the sum is of dy * (x - mean), and is scaled afterwards.
    if (sets.statistics == sets.parameters) {
      estimate.slack += lost_products(context, products.terms) * magnitude(rstd(context, set));
    }
    if (!is_finite(estimate.value) || means.may_overflow(arithmetic)) {
      estimate.exemption = Exemption::kNonfinite;
    }
    return estimate;
  }
};

#ifndef __CUDA_ARCH__
namespace {

void expect_statistic(const Signature& signature, int input, const char* name, int64_t count) {
  if (signature.input(input).count() != count || !is_float(signature.input(input).dtype)) {
    signature.reject("operand {}, the {}, must hold {}", input, name, count_text(count, "float"));
  }
}

/// One flag each for dx, dscale and dbias.
Shape read_gradients(Signature& signature, bool centred, bool scaled) {
  if (!signature.has("gradients")) return {1, scaled ? 1 : 0, scaled && centred ? 1 : 0};
  const Shape given = signature.integers("gradients");
  Shape flags = given;
  if (!centred && flags.size() == 2) flags.push_back(0);
  const auto wanted = std::count(flags.begin(), flags.end(), 1);
  if (flags.size() != 3 || wanted == 0 || wanted + std::count(flags.begin(), flags.end(), 0) != 3) {
    signature.reject(
        "'gradients' is {}, but needs a 0 or 1 for each of dx, dscale and dbias, and "
        "at least one 1",
        index_text(given));
  }
  if (!centred && flags[2] == 1) signature.reject("it has no bias, and so no gradient of one");
  return flags;
}

Plan plan(Signature& signature, NormKind kind) {
  Reference reference{.centred = kind != NormKind::kRms,
                      .training = kind != NormKind::kBatch || signature.flag("training", true)};
  const int scale = reference.scale_input();
  signature.expect_inputs(scale, scale + 1);
  if (kind == NormKind::kBatch) reference.epsilon = read_norm_epsilon(signature);
  const DType dtype = signature.float_dtype(kX, kX + 1);
  const NormShapes shapes = read_norm_shapes(signature, kind, kX);
  reference.sets = shapes.sets;
  const int64_t count = shapes.sets.statistics.count;
  expect_floats(signature, kDy, "output's gradient", signature.shape(kX));
  if (reference.centred) expect_statistic(signature, kMean, "mean", count);
  expect_statistic(signature, reference.rstd_input(), reference.training ? "rstd" : "variance",
                   count);
  expect_floats(signature, scale, "scale", shapes.parameters);

  const bool scaled = signature.has_input(scale);
  const TensorType parameter{
      read_float_dtype(signature, "parameter_dtype", scaled ? signature.input(scale).dtype : dtype),
      shapes.parameters};
  const Shape flags = read_gradients(signature, reference.centred, scaled);
  std::vector<OutputType> outputs;
  for (const Result result : {Result::kDx, Result::kDscale, Result::kDbias}) {
    if (flags[static_cast<size_t>(result)] == 0) continue;
    reference.results.at(outputs.size()) = result;
    outputs.push_back({result == Result::kDx ? TensorType{dtype, signature.shape(kX)} : parameter});
  }
  Plan gradients(reference, outputs);
  gradients.moments = true;
  gradients.narrow_sums = true;
  // On a GPU, the sums for dx have 16-bit terms in batch norm, and in group norm without a plane.
  const bool grouped = kind == NormKind::kGroup || kind == NormKind::kInstance;
  const bool rounds_terms =
      kind == NormKind::kBatch || (grouped && shapes.sets.parameters.inner == 1);
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (rounds_terms || reference.results.at(i) != Result::kDx)
      gradients.stepwise_outputs.push_back(i);
  }
  return gradients;
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return define_kinds({"layer_norm_backward", "rms_norm_backward", "group_norm_backward",
                       "instance_norm_backward", "batch_norm_backward"},
                      plan);
}
#endif

}  // namespace firstdiff::ops::norm_backward
