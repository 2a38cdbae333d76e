#include "compare/result/first_nan.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace firstdiff {
namespace {

std::optional<FirstNan> nan_of_layer(const LayerReport& layer) {
  const bool in_replay = layer.replay && layer.replay->nonfinite;
  const LayerRecord& record = in_replay ? *layer.replay : layer.capture;
  if (!record.nonfinite) return std::nullopt;
  const Verdict verdict = record.finding.verdict;
  NanCause cause = verdict == Verdict::kIncomplete ? NanCause::kUnknown : NanCause::kMathematics;
  if (record.nonfinite->from_input) cause = NanCause::kInput;
  if (is_failure(verdict)) cause = NanCause::kKernel;
  if (layer.origin && layer.origin->loss_scaled && cause != NanCause::kKernel) return std::nullopt;
  const Side replayed = layer.capture.nonfinite ? Side::kBoth : Side::kReplay;
  return FirstNan{&layer, &*record.nonfinite, in_replay ? replayed : Side::kCapture, cause};
}

/// Whether the program does away with the value soon after, as with `where` or `nan_to_num`.
/// python/firstdiff/recording/watching/recent_calls.py decides the same for `watch`.
bool is_removed(const Report& report, const FirstNan& nan) {
  std::set<int64_t> holders{nan.layer - report.layers.data()};
  for (const int64_t holder : holders) {  // Users come later, so the walk reaches them too.
    const std::vector<int64_t>& users = report.layers[holder].users;
    if (users.empty()) return false;
    for (const int64_t user : users) {
      const LayerReport& layer = report.layers.at(user);
      const LayerRecord& record =
          nan.side != Side::kCapture && layer.replay ? *layer.replay : layer.capture;
      if (record.nonfinite && record.nonfinite->from_input) return false;
      if (record.finding.first_nonfinite || record.finding.verdict == Verdict::kIncomplete)
        holders.insert(user);
    }
  }
  return true;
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
    if (!nan || (nan->cause != NanCause::kKernel && is_removed(report, *nan))) continue;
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
