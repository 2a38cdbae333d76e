// The negative log likelihood of each item's class, and its gradient.
#include "kernels/shapes/op.h"

namespace firstdiff::ops::loss {

enum class Reduction { kMean, kSum, kNone };

struct Reference {
  static constexpr const char* kModule = "loss";

  bool backward = false;  ///< The operands start with dy, and end with the total weight.
  Reduction reduction = Reduction::kMean;
  int64_t ignored = 0;
  int64_t classes = 0;
  int64_t inner = 0;  ///< Positions between an item's classes.

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    if (backward) return gradient(context, position);
    if (reduction != Reduction::kNone) return reduced(context);
    const int64_t target = target_of(context, position);
    if (target == ignored) return {};
    if (!is_class(target)) return {.exemption = Exemption::kInvalid};
    const double y = loss_of(context, position, target);
    return {y, context.has(2) ? context.arithmetic.slack(magnitude(y) / 2, magnitude(y)) : 0};
  }

 private:
  [[nodiscard]] bool is_class(int64_t target) const { return target >= 0 && target < classes; }

  [[nodiscard]] int64_t target_of(const Context& context, int64_t item) const {
    const Operand& targets = context.input(backward ? 2 : 1);
    return targets.integer(targets.at(item));
  }

  [[nodiscard]] double weight_of(const Context& context, int64_t target) const {
    const int i = backward ? 3 : 2;
    return context.has(i) ? context.value(i, target) : 1;
  }

  [[nodiscard]] double loss_of(const Context& context, int64_t item, int64_t target) const {
    const int64_t position = (item / inner * classes + target) * inner + item % inner;
    return -weight_of(context, target) * context.value(0, position);
  }

  [[nodiscard]] Estimate reduced(const Context& context) const {
    const Arithmetic& arithmetic = context.arithmetic;
    bool valid = true;
    const auto total = [&](bool of_weights) {
      const Sum sum = sum_of(arithmetic, [&](const auto& visit) {
        for (int64_t item = 0; item < context.input(1).size; ++item) {
          const int64_t target = target_of(context, item);
          if (target == ignored) continue;
          valid = valid && is_class(target);
          if (valid)
            visit(of_weights ? weight_of(context, target) : loss_of(context, item, target));
        }
      });
      Estimate estimate = sum.estimate(arithmetic);
      // A kernel that takes steps in 16 bits stores the sum before it divides.
      if (arithmetic.operand_roundoff > 0 && sum.scale() > arithmetic.result.largest()) {
        estimate.exemption = Exemption::kNonfinite;
      }
      return estimate;
    };
    Estimate y = total(context.output == 1);
    if (context.output == 0 && reduction == Reduction::kMean) {
      const Estimate weight = as_divisor(context, total(true));
      y.value /= weight.value;
      y.slack = (y.slack + magnitude(y.value) * weight.slack) / magnitude(weight.value);
    }
    return valid ? y : Estimate{.exemption = Exemption::kInvalid};
  }

  /// Without weights, the total weight is a count, which is exact while the dtype can hold it.
  static Estimate as_divisor(const Context& context, Estimate total) {
    if (!context.has(2) && total.value * context.arithmetic.result.roundoff() <= 1) total.slack = 0;
    return total;
  }

  [[nodiscard]] Estimate gradient(const Context& context, int64_t position) const {
    const int64_t item = position / inner / classes * inner + position % inner;
    const int64_t target = target_of(context, item);
    if (target == ignored) return {};
    if (!is_class(target)) return {.exemption = Exemption::kInvalid};
    if (target != position / inner % classes) return {};
    const double dy = context.value(0, reduction == Reduction::kNone ? item : 0);
    const double share = reduction == Reduction::kMean ? dy / context.value(4, 0) : dy;
    const double weight = weight_of(context, target);
    Estimate dx{-share * weight, context.arithmetic.slack(magnitude(share * weight))};
    // Kernels divide once, and keep the quotient in the operands' dtype.
    if (context.has(3) && is_finite(share)) {
      dx.allow_rounding(context.arithmetic.result.spacing(share) / 2 * magnitude(weight));
    }
    return dx;
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature) {
  const bool backward = signature.op().ends_with("backward");
  const int first = backward ? 1 : 0;
  signature.expect_inputs(first + 2, backward ? 5 : 3);
  const auto reduction = signature.choice<Reduction>("reduction", {"mean", "sum", "none"});
  const DType dtype = signature.float_dtype(0, first + 1);
  const Operand x = operand_of(signature.input(first));
  const int32_t axis = signature.axis(x.rank > 1 ? 1 : 0, x.rank);
  Shape items = signature.shape(first);
  items.erase(items.begin() + axis);
  if (is_float(signature.input(first + 1).dtype) || signature.shape(first + 1) != items) {
    signature.reject("the targets must be integers of the shape {}", shape_text(items));
  }
  if (signature.has_input(first + 2) && signature.shape(first + 2) != Shape{x.shape[axis]}) {
    signature.reject("it needs a weight for each of the {} classes", x.shape[axis]);
  }
  const Reference reference{backward, reduction, signature.integer("ignore_index", -100),
                            x.shape[axis], x.span(axis + 1, x.rank)};
  const bool reduces = reduction != Reduction::kNone;
  if (backward) {
    expect_gradient(signature, reduces ? Shape{} : items);
    if (reduction == Reduction::kMean && signature.input_count() < 5) {
      signature.reject("the gradient of a mean needs the total weight");
    }
    if (signature.has_input(4) && signature.input(4).count() != 1) {
      signature.reject("the total weight must have one element");
    }
    return {reference, dtype, signature.shape(first)};
  }
  if (!reduces) return {reference, dtype, items};
  Plan result(reference, std::vector<OutputType>(2, {{dtype, {}}}));
  result.cancels = true;
  result.stepwise_outputs = {0, 1};
  return result;
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return {{"nll_loss", plan}, {"nll_loss_backward", plan}};
}
#endif

}  // namespace firstdiff::ops::loss
