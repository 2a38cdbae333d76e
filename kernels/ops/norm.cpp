// Normalisation by the input's own statistics. docs/internals/norms.md derives the allowed errors.
#include "kernels/ops/norm_moments.h"
#ifndef __CUDA_ARCH__
#include "kernels/ops/norm_shapes.h"
#endif

namespace firstdiff::ops::norm {

enum Input { kX, kScale, kBias, kOldMean, kOldVariance };
enum SkipInput { kSkip = kBias + 1, kSkipBias };
enum class Result { kY, kMean, kRstd, kRunningMean, kRunningVariance, kSum };

struct Reference {
  static constexpr const char* kModule = "norm";
  /// This stage has each set's rstd, and the range of the rstd that y was computed with.
  static constexpr int kGain = Moments::kStages;
  static constexpr int kStages = kGain + 1;
  enum Column { kRstd, kLowest, kHighest };

  Moments moments;
  Sets channels;
  bool broadcasts = false;  ///< The parameters broadcast to x, and are not one for each channel.
  double momentum = 0;
  bool unbiased = false;  ///< Whether the running variance is unbiased.
  std::array<Result, 5> results{};

  [[nodiscard]] int64_t table_rows(const Context& context, int stage) const {
    if (results[context.output] == Result::kSum) return 0;
    if (stage < kGain) return moments.table_rows(context, stage);
    return results[context.output] == Result::kY ? moments.sets.count : 0;
  }

  [[nodiscard]] Row table_row(const Context& context, int stage, int64_t set) const {
    if (stage < kGain) return moments.table_row(context, stage, set);
    const double rstd = moments.rstd(context, set);
    Interval range = moments.rstd_range(context, set);
    // A formula that leaves no bit of y right is at fault, even if each step is rounded well.
    if (context.arithmetic.shortcut == Shortcut::kOnePassVariance &&
        Moments::exemption(context, set) == Exemption::kNone)
      range = {math::max(range.low, rstd / 2), math::min(range.high, 2 * rstd)};
    range.low = math::min(range.low, moments.as_kept(range.low));
    range.high = math::max(range.high, moments.as_kept(range.high));
    if (infers_rstd(context, set)) {
      keep_reported(context, set, range);
      narrow(context, set, range);
    }
    return {rstd, range.low, range.high};
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Result result = results[context.output];
    if (result == Result::kSum)
      return {moments.input(context, position), sum_slack(context, position)};
    const int64_t set = result == Result::kY ? moments.sets.set_of(position) : position;
    Estimate estimate = result == Result::kY      ? normalised(context, set, position)
                        : result == Result::kRstd ? rstd(context, set)
                                                  : moment(context, result, set);
    estimate.exemption = math::max(estimate.exemption, Moments::exemption(context, set));
    // The rounding of 16-bit statistics dominates the slack, and is a worst case, not noise.
    if (is_narrow_float(moments.dtype) && result != Result::kMean)
      estimate.rounding = estimate.slack;
    return unspecified(estimate, moments.sets.length() == 0);
  }

 private:
  /// y = factor * rstd + bias, and how far each of the two may be off.
  struct Line {
    double factor;
    double factor_slack;
    double bias;
    double bias_slack;
  };

  [[nodiscard]] double parameter(const Context& context, Input input, int64_t position) const {
    if (!context.has(input)) return input == kScale ? 1 : 0;
    return broadcasts ? context.broadcast(input, position).value
                      : context.value(input, channels.set_of(position));
  }

  /// The allowed error of adding the skip connection and its bias to x.
  [[nodiscard]] double sum_slack(const Context& context, int64_t position) const {
    if (moments.addends == 0) return 0;
    double size = magnitude(context.value(kX, position));
    for (int i = kSkip; i <= kSkipBias; ++i)
      size += context.has(i) ? magnitude(context.broadcast(i, position).value) : 0;
    return context.arithmetic.slack(size / 2);
  }

  [[nodiscard]] Line line_at(const Context& context, int64_t set, int64_t position) const {
    const double x = moments.input(context, position);
    const double mean = context.table(Moments::kMean, set, Moments::kValue);
    const double scale = parameter(context, kScale, position);
    const double bias = parameter(context, kBias, position);
    // Libraries often compute x * gain + (bias - mean * gain), which cancels if x is near the mean.
    const double slack = context.table(Moments::kMean, set, Moments::kSlackAsUsed) +
                         sum_slack(context, position) +
                         context.arithmetic.slack(1.5 * (magnitude(x) + magnitude(mean)));
    return {(x - mean) * scale, slack * magnitude(scale), bias,
            context.arithmetic.slack(1.5 * magnitude(bias))};
  }

  /// Even an rstd that is far off is one number for the whole set. Inferring it from the output
  /// keeps the bound of each element tight.
  [[nodiscard]] static bool infers_rstd(const Context& context, int64_t set) {
    return context.judging && (context.arithmetic.shortcut == Shortcut::kOnePassVariance ||
                               Moments::exemption(context, set) != Exemption::kNone);
  }

  /// A layer that also gives its rstd has computed y with that one.
  void keep_reported(const Context& context, int64_t set, Interval& range) const {
    for (int output = 1; output < context.outputs; ++output) {
      if (results[output] != Result::kRstd) continue;
      const double rstd = context.value(context.inputs + output, set);
      const double slack = context.arithmetic.slack(rstd) + format_of(moments.dtype).spacing(rstd);
      const Interval both{math::max(range.low, rstd - slack), math::min(range.high, rstd + slack)};
      if (is_finite(rstd) && both.low <= both.high) range = both;
    }
  }

  /// Narrows `range` to the values that give the set's first outputs, except those that none gives.
  void narrow(const Context& context, int64_t set, Interval& range) const {
    constexpr int64_t kOutputsRead = 64;
    moments.sets.walk(set, 0, kOutputsRead, [&](int64_t position) {
      const Line line = line_at(context, set, position);
      const double y = context.under_test(position).value;
      const double factor = magnitude(line.factor);
      if (!is_finite(y + factor) || factor <= line.factor_slack) return;
      const double product = magnitude(y - line.bias);
      const double slack = line.bias_slack + context.arithmetic.result.spacing(y) / 2;
      const Interval both{math::max(range.low, (product - slack) / (factor + line.factor_slack)),
                          math::min(range.high, (product + slack) / (factor - line.factor_slack))};
      if (both.low <= both.high) range = both;
    });
  }

  [[nodiscard]] Estimate normalised(const Context& context, int64_t set, int64_t position) const {
    const Line line = line_at(context, set, position);
    const double rstd = context.table(kGain, set, kRstd);
    const double low = context.table(kGain, set, kLowest);
    const double high = context.table(kGain, set, kHighest);
    const double factor = magnitude(line.factor);
    const double steps = line.factor_slack * high + line.bias_slack;
    Estimate y{line.factor * rstd + line.bias, steps + factor * math::max(high - rstd, rstd - low)};
    // The parts of x * gain - mean * gain are this large, and either may overflow.
    const double parts = steps / context.arithmetic.slack(1.5);
    y.exemption = overflow_exemption(context.arithmetic, parts);
    // Libraries differ on 1 / sqrt(0).
    if (high == kInfinity) return unspecified(y, !is_nan(rstd));
    if (infers_rstd(context, set)) {
      const double found = context.under_test(position).value;
      const double slack = steps + factor * (high - low) / 2;
      const double error = magnitude(line.factor * (low + high) / 2 + line.bias - found);
      if (error > slack + context.arithmetic.result.spacing(found) / 2) y.slack = steps;
    }
    return y;
  }

  [[nodiscard]] Estimate rstd(const Context& context, int64_t set) const {
    const double value = moments.rstd(context, set);
    const auto [low, high] = moments.rstd_range(context, set);
    // A wide range is not symmetric, so the slack is that of the side on which the output lies.
    const bool above = context.judging && context.under_test(set).value > value;
    return unspecified({value, above ? high - value : value - low}, high == kInfinity);
  }

  [[nodiscard]] Estimate moment(const Context& context, Result result, int64_t set) const {
    const bool variance = result == Result::kRunningVariance;
    const int stage = variance ? Moments::kVariance : Moments::kMean;
    const double value = context.table(stage, set, Moments::kValue);
    if (result == Result::kMean) return {value, context.table(stage, set, Moments::kSlack)};
    // A single element has no unbiased variance.
    const bool corrected = variance && unbiased;
    const auto length = static_cast<double>(moments.sets.length());
    const double weight = corrected ? momentum * length / (length - 1) : momentum;
    const double old = context.value(variance ? kOldVariance : kOldMean, set);
    const double size = magnitude(old) + magnitude(weight * value);
    return unspecified({(1 - momentum) * old + weight * value,
                        magnitude(weight) * context.table(stage, set, Moments::kSlackAsUsed) +
                            context.arithmetic.slack(size),
                        0, overflow_exemption(context.arithmetic, size)},
                       corrected && length == 1);
  }
};

#ifndef __CUDA_ARCH__
namespace {

void check_parameter(const Signature& signature, Input input, const Reference& reference) {
  if (!signature.has_input(input)) return;
  const char* name = input == kScale ? "scale" : "bias";
  const Shape shape = signature.shape(input);
  expect_floats(signature, input, name,
                reference.broadcasts ? shape : Shape{reference.channels.count});
  if (reference.broadcasts &&
      signature.broadcast(signature.shape(kX), shape) != signature.shape(kX))
    signature.reject("the {} must broadcast to the input without enlarging it", name);
}

Plan plan(Signature& signature, NormKind kind) {
  const bool batch = kind == NormKind::kBatch;
  const bool centred = kind != NormKind::kRms;
  const Input last_parameter = centred ? kBias : kScale;
  signature.expect_inputs(1, 1 + (batch ? kOldVariance : last_parameter));
  const DType dtype = signature.float_dtype(kX, kX + 1);
  const NormShapes shapes = read_norm_shapes(signature, kind, kX);
  const DType kept = read_float_dtype(signature, "statistics_dtype", compute_dtype(dtype));
  Reference reference{{shapes.sets.statistics, centred, read_norm_epsilon(signature), kept},
                      shapes.sets.parameters,
                      kind == NormKind::kLayer || kind == NormKind::kRms,
                      batch ? signature.real("momentum", 0.1) : 0,
                      batch && signature.flag("unbiased", true)};
  check_parameter(signature, kScale, reference);
  check_parameter(signature, kBias, reference);

  std::vector<OutputType> outputs;
  const auto add = [&](Result result, const TensorType& type) {
    reference.results.at(outputs.size()) = result;
    outputs.push_back({type});
  };
  add(Result::kY, {dtype, signature.shape(kX)});
  if (signature.flag("statistics", batch)) {
    if (centred) add(Result::kMean, {kept, shapes.statistics});
    add(Result::kRstd, {kept, shapes.statistics});
  }
  const auto add_running = [&](Input input, const char* name, Result result) {
    expect_floats(signature, input, name, shapes.statistics);
    if (signature.has_input(input)) add(result, type_of(signature.input(input)));
  };
  add_running(kOldMean, "running mean", Result::kRunningMean);
  add_running(kOldVariance, "running variance", Result::kRunningVariance);
  Plan norm(reference, outputs);
  norm.moments = true;
  // A CPU computes running statistics, and a strided batch's y, in the statistics' dtype.
  for (int i = 0; batch && is_narrow_float(kept) && i < std::ssize(outputs); ++i) {
    if (reference.results.at(i) >= Result::kRunningMean || (i == 0 && has_strided_input(signature)))
      norm.stepwise_outputs.push_back(i);
  }
  return norm;
}

Plan plan_with_skip(Signature& signature) {
  signature.expect_inputs(1, kSkipBias + 1);
  const TensorType type{signature.float_dtype(), signature.shape(kX)};
  for (int i = kSkip; i < signature.input_count(); ++i) {
    if (signature.has_input(i) && signature.broadcast(type.shape, signature.shape(i)) != type.shape)
      signature.reject("what is added must broadcast to the input without enlarging it");
  }
  const NormSets sets = read_norm_shapes(signature, NormKind::kLayer, kX).sets;
  const Reference reference{.moments = {sets.statistics, true, read_norm_epsilon(signature),
                                        compute_dtype(type.dtype), kSkip},
                            .channels = sets.parameters,
                            .broadcasts = true,
                            .results = {Result::kY, Result::kSum}};
  check_parameter(signature, kScale, reference);
  check_parameter(signature, kBias, reference);
  Plan norm(reference, std::vector<OutputType>(signature.flag("sum") ? 2 : 1, {type}));
  norm.moments = true;
  return norm;
}

}  // namespace

std::vector<OpDefinition> definitions() {
  std::vector<OpDefinition> all = define_kinds(
      {"layer_norm", "rms_norm", "group_norm", "instance_norm", "batch_norm_training"}, plan);
  all.push_back({"skip_layer_norm", plan_with_skip});
  return all;
}
#endif

}  // namespace firstdiff::ops::norm
