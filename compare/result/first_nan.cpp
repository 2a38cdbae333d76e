#include "compare/result/first_nan.h"

#include <algorithm>
#include <cmath>

namespace firstdiff {
namespace {

std::optional<FirstNan> nan_of_layer(const LayerReport& layer) {
  const bool in_replay = layer.replay && layer.replay->nonfinite;
  const LayerRecord& record = in_replay ? *layer.replay : layer.capture;
  if (!record.nonfinite) return std::nullopt;
  const Verdict verdict = record.finding.verdict;
  NanCause cause = verdict == Verdict::kIncomplete ? NanCause::kUnknown : NanCause::kMathematics;
  if (verdict >= Verdict::kWrong) cause = NanCause::kKernel;
  if (record.nonfinite->from_input) cause = NanCause::kInput;
  if (layer.origin && layer.origin->loss_scaled && cause != NanCause::kKernel) return std::nullopt;
  const Side replayed = layer.capture.nonfinite ? Side::kBoth : Side::kReplay;
  return FirstNan{&layer, &*record.nonfinite, in_replay ? replayed : Side::kCapture, cause};
}

std::optional<int64_t> step_of(const FirstNan& nan) {
  return nan.layer->origin ? nan.layer->origin->step : std::nullopt;
}

}  // namespace

std::optional<FirstNan> first_nan(const Report& report) {
  std::optional<FirstNan> first_infinity;
  std::optional<FirstNan> first_of_step;
  for (const LayerReport& layer : report.layers) {
    const std::optional<FirstNan> nan = nan_of_layer(layer);
    if (!nan) continue;
    if (first_of_step && step_of(*first_of_step) != step_of(*nan)) first_of_step.reset();
    if (std::isnan(nan->found->value)) {
      const bool from_infinity = std::ranges::any_of(
          nan->found->operands,
          [](const OperandValue& operand) { return std::isinf(operand.value); });
      return from_infinity && first_of_step && nan->cause != NanCause::kKernel ? first_of_step
                                                                               : nan;
    }
    if (!first_infinity) first_infinity = nan;
    if (!first_of_step) first_of_step = nan;
  }
  return first_infinity;
}

}  // namespace firstdiff
