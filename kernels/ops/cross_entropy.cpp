// The cross entropy of scores against each item's class: a log softmax and a loss in one.
#include "kernels/shapes/op.h"

namespace firstdiff::ops::cross_entropy {

enum class Reduction { kMean, kSum, kNone };

struct Reference {
  static constexpr const char* kModule = "cross_entropy";
  static constexpr int kStages = 1;
  enum Column { kLoss, kSlack, kRounding };

  Reduction reduction = Reduction::kMean;
  int64_t ignored = 0;
  int64_t classes = 0;
  int64_t inner = 0;  ///< Positions between an item's classes.
  double smoothing = 0;
  bool normalized = false;  ///< The scores are logarithms of probabilities already.
  /// The roundoffs of the scores' and the result's dtypes, or 0 where those have over 16 bits.
  double score_roundoff = 0;
  double step_roundoff = 0;

  [[nodiscard]] static int64_t table_rows(const Context& context, int /*stage*/) {
    return context.input(1).size;
  }

  [[nodiscard]] Row table_row(const Context& context, int /*stage*/, int64_t item) const {
    const int64_t target = target_of(context, item);
    if (target == ignored || !is_class(target)) return {};
    const Line line = line_of(context, item);
    Estimate loss;
    add_term(context, line, target, 1 - smoothing, loss);
    for (int64_t c = 0; smoothing > 0 && c < classes; ++c)
      add_term(context, line, c, smoothing / static_cast<double>(classes), loss);
    return {loss.value, loss.slack, loss.rounding};
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const bool reduces = reduction != Reduction::kNone;
    const int64_t first = reduces ? 0 : position;
    const int64_t end = reduces ? context.input(1).size : position + 1;
    Estimate y;
    double size = 0;
    for (int64_t item = first; item < end; ++item) {
      const int64_t target = target_of(context, item);
      if (target != ignored && !is_class(target)) return {.exemption = Exemption::kInvalid};
      y.value += context.table(0, item, kLoss);
      y.slack += context.table(0, item, kSlack);
      y.rounding += context.table(0, item, kRounding);
      size += magnitude(context.table(0, item, kLoss));
    }
    // Smoothing adds up the classes' terms before it scales them.
    const double widest = smoothing > 0 ? size * static_cast<double>(classes) / smoothing : size;
    if (!(widest <= context.arithmetic.result.largest())) y.exemption = Exemption::kNonfinite;
    if (!reduces) return y;
    y.slack += total(context, /*of_weights=*/false).slack(context.arithmetic);
    return reduction == Reduction::kMean ? mean_of(context, y) : y;
  }

 private:
  /// The scores of one item.
  struct Line {
    int64_t start = 0;
    double maximum = 0;
    double log_total = 0;  ///< Of the exponentials of the scores less their maximum.
    double log_total_slack = 0;
  };

  [[nodiscard]] bool is_class(int64_t target) const { return target >= 0 && target < classes; }

  [[nodiscard]] static int64_t target_of(const Context& context, int64_t item) {
    return context.input(1).integer(context.input(1).at(item));
  }

  [[nodiscard]] static double weight_of(const Context& context, int64_t c) {
    return context.has(2) ? context.value(2, c) : 1;
  }

  [[nodiscard]] Line line_of(const Context& context, int64_t item) const {
    const int64_t start = item / inner * classes * inner + item % inner;
    if (normalized) return {start};
    const auto score = [&](int64_t c) { return context.value(0, start + c * inner); };
    double maximum = -kInfinity;
    for (int64_t c = 0; c < classes; ++c) maximum = math::max(maximum, score(c));
    const Sum sum = sum_of(context.arithmetic, [&](const auto& visit) {
      for (int64_t c = 0; c < classes; ++c) visit(math::exp(score(c) - maximum));
    });
    return {start, maximum, math::log(sum.total), sum.slack(context.arithmetic) / sum.total};
  }

  /// Adds one class's share of an item's loss. The errors of all terms may have the same sign.
  void add_term(const Context& context, const Line& line, int64_t c, double share,
                Estimate& loss) const {
    const double score = context.value(0, line.start + c * inner);
    const double surprise = line.maximum - score + line.log_total;
    const double weight = share * weight_of(context, c);
    const double size = magnitude(weight * surprise);
    loss.value += weight * surprise;
    if (!normalized) {
      const double operands = magnitude(score) + magnitude(line.maximum) + line.log_total;
      loss.slack += magnitude(weight) * (context.arithmetic.slack(operands) + line.log_total_slack);
      // In 16 bits, the total, its logarithm and the result of the log softmax are each rounded.
      loss.allow_rounding(score_roundoff * (size + magnitude(weight) * (1 + line.log_total)));
    }
    // The weight takes one step. Smoothing takes a sum over the classes, a factor, which may be
    // rounded itself, and the sum of the two parts.
    const double steps = (context.has(2) ? 1 : 0) + (smoothing > 0 ? 4 : 0);
    if (steps == 0) return;
    loss.slack += context.arithmetic.slack(size);
    loss.allow_rounding(steps * (step_roundoff * size + context.arithmetic.result.spacing(0) / 2));
  }

  [[nodiscard]] Sum total(const Context& context, bool of_weights) const {
    return sum_of(context.arithmetic, [&](const auto& visit) {
      for (int64_t item = 0; item < context.input(1).size; ++item) {
        const int64_t target = target_of(context, item);
        if (target != ignored)
          visit(of_weights ? weight_of(context, target) : context.table(0, item, kLoss));
      }
    });
  }

  /// Both sums are stored in the result's dtype before one is divided by the other.
  [[nodiscard]] Estimate mean_of(const Context& context, Estimate y) const {
    const Arithmetic& arithmetic = context.arithmetic;
    const Sum weight = total(context, /*of_weights=*/true);
    // Without weights it is a count, which is exact while the dtype can hold it.
    const bool is_exact = !context.has(2) && weight.total * arithmetic.result.roundoff() <= 1;
    y.slack += is_exact ? 0 : magnitude(y.value / weight.total) * weight.slack(arithmetic);
    y.allow_rounding((is_exact ? 1 : 2) * step_roundoff * magnitude(y.value));
    y.value /= weight.total;
    y.slack /= magnitude(weight.total);
    y.rounding /= magnitude(weight.total);
    return unspecified(y, magnitude(weight.total) > arithmetic.result.largest());
  }
};

#ifndef __CUDA_ARCH__
namespace {

double narrow_roundoff(DType dtype) { return is_half(dtype) ? format_of(dtype).roundoff() : 0; }

Plan plan(Signature& signature) {
  signature.expect_inputs(2, 3);
  const auto reduction = signature.choice<Reduction>("reduction", {"mean", "sum", "none"});
  const DType scores = signature.float_dtype(0, 1);
  const std::string wanted = signature.has("out_dtype") ? signature.word("out_dtype") : "";
  const DType dtype = is_half(scores) && wanted == "float32" ? DType::kFloat32 : scores;
  if (!wanted.empty() && wanted != name_of(dtype))
    signature.reject("'out_dtype' is '{}'; it may only widen 16-bit scores to float32", wanted);
  const Operand x = operand_of(signature.input(0));
  const int32_t axis = signature.axis(x.rank > 1 ? 1 : 0, x.rank);
  Shape items = signature.shape(0);
  items.erase(items.begin() + axis);
  if (is_float(signature.input(1).dtype) || signature.shape(1) != items)
    signature.reject("the targets must be integers of the shape {}", shape_text(items));
  if (signature.has_input(2) && signature.shape(2) != Shape{x.shape[axis]})
    signature.reject("it needs a weight for each of the {} classes", x.shape[axis]);
  const double smoothing = signature.real("label_smoothing", 0);
  if (!(smoothing >= 0 && smoothing <= 1))
    signature.reject("'label_smoothing' must lie between 0 and 1");
  const Reference reference{reduction,
                            signature.integer("ignore_index", -100),
                            x.shape[axis],
                            x.span(axis + 1, x.rank),
                            smoothing,
                            signature.flag("normalized"),
                            narrow_roundoff(scores),
                            narrow_roundoff(dtype)};
  if (reduction == Reduction::kNone) return {reference, dtype, items};
  Plan result(reference, dtype, Shape{});
  result.cancels = true;
  result.stepwise_outputs = {0};
  return result;
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"cross_entropy", plan}}; }
#endif

}  // namespace firstdiff::ops::cross_entropy
