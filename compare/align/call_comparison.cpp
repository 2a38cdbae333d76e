#include "compare/align/call_comparison.h"

#include <algorithm>

#include "formats/core/custom_kernel.h"

namespace firstdiff::align {
namespace {

bool have_same_digests(const Runs& runs, const Row& row, size_t operand) {
  const std::vector<uint64_t>& a = runs[kCapture].recording().layers[row[kCapture]].input_digests;
  const std::vector<uint64_t>& b = runs[kReplay].recording().layers[row[kReplay]].input_digests;
  return operand < std::min(a.size(), b.size()) && a[operand] == b[operand];
}

/// A kernel's output is one of its operands, and may hold anything before it is written.
bool is_buffer_of_kernel(const Run& run, int64_t index, TensorId operand) {
  const Layer& layer = run.layer(index);
  return run.source(operand) != nullptr && run.source(operand)->kind == SourceKind::kInput &&
         is_custom_kernel(layer) && std::ranges::any_of(layer.outputs, [&](const Output& output) {
           return run.tensor(output.tensor).storage == run.tensor(operand).storage;
         });
}

ArgumentDifference left_out_weight(const Run& run, TensorId weight) {
  return {text("{} may differ, which --weights FILE would show", run.tensor(weight).name)};
}

}  // namespace

bool CallComparer::is_settled(size_t side, TensorId view) const {
  return std::ranges::all_of(links.originals(side, view), [&](TensorId write) {
    return runs[side].source(write) != nullptr || agrees(links.of(side, write).standing);
  });
}

/// Returns whether they agree.
bool CallComparer::compare_sources(const Both<TensorId>& pair, CallComparison& comparison) const {
  const Cause cause = sources.cause(pair);
  const Sources::Change& change = sources.change(pair);
  if (change.size == 0) return true;
  if (!change.is_known) {
    comparison.oddity.arguments.push_back(left_out_weight(runs[kCapture], pair[kCapture]));
    return false;
  }
  if (is_float(runs[kCapture].tensor(pair[kCapture]).type.dtype)) {
    if (cause != Cause::kWeights && cause != Cause::kRandom && change.size <= slack) return true;
    if (change.size <= kSlightChange) {
      if (cause != Cause::kModule) comparison.slightly_changed.push_back(pair);
      return true;
    }
  }
  const TensorId namesake = sources.namesake(kCapture, pair[kCapture]);
  if (cause == Cause::kModule) {
    const bool is_real = is_float(runs[kCapture].tensor(pair[kCapture]).type.dtype);
    comparison.oddity.arguments.push_back({change.how, is_real ? change.size : 0});
  } else if (cause == Cause::kWeights && namesake != kNoTensor && namesake != pair[kReplay]) {
    comparison.oddity.is_crossed = true;
  } else {
    comparison.oddity.sources.push_back(pair);
  }
  return false;
}

void CallComparer::compare_operands(const Row& row, const Both<TensorId>& views,
                                    CallComparison& comparison) const {
  const bool has_data =
      runs[kCapture].carries_data(views[kCapture]) || runs[kReplay].carries_data(views[kReplay]);
  const auto pairs = links.line_up(views);
  bool agree = pairs.has_value();
  bool is_made = !pairs;
  comparison.only_passes_on &= pairs.has_value();
  for (const Both<TensorId>& pair : pairs.value_or(std::vector<Both<TensorId>>())) {
    const bool is_source = runs[kCapture].source(pair[kCapture]) != nullptr;
    if (is_source && compare_sources(pair, comparison)) continue;
    agree = false;
    is_made |= !is_source;
    const bool differs = links.of(kCapture, pair[kCapture]).standing == Standing::kDiffers;
    if (differs && has_data) comparison.differing.push_back(pair[kCapture]);
    comparison.only_passes_on &= differs && has_data;
  }
  if (agree) return;
  comparison.doubtful.push_back(views);
  Oddity& oddity = comparison.oddity;
  oddity.has_other_mask |= is_made && !has_data;
  if (pairs || !has_data || !is_settled(kCapture, views[kCapture]) ||
      !is_settled(kReplay, views[kReplay]))
    return;
  const Both<std::vector<TensorId>> writes{links.originals(kCapture, views[kCapture]),
                                           links.originals(kReplay, views[kReplay])};
  if (writes[kCapture].size() == 1 && writes[kReplay].size() == 1) {
    // Two programs may have first read one weight in different layouts.
    const Both<TensorId> pair{writes[kCapture].front(), writes[kReplay].front()};
    if (sources.is_other_weight(pair)) return oddity.sources.push_back(pair);
    const bool is_left_out = std::ranges::any_of(kSides, [&](size_t side) {
      const Source* source = runs[side].source(pair[side]);
      return source != nullptr && source->left_out && !runs[side].bundle().values(pair[side]);
    });
    if (is_left_out)
      return oddity.arguments.push_back(left_out_weight(runs[kCapture], pair[kCapture]));
  }
  oddity.is_crossed = true;
  for (const TensorId write : writes[kCapture]) {
    if (runs[kCapture].source(write) == nullptr &&
        !reads(kReplay, row[kReplay], links.of(kCapture, write).partner, views[kReplay]))
      oddity.crossed_makers.push_back(runs[kCapture].writer(write));
  }
}

bool CallComparer::reads(size_t side, int64_t layer, TensorId write, TensorId except) const {
  return std::ranges::any_of(runs[side].operands(layer), [&](TensorId id) {
    return id != kNoTensor && id != except &&
           std::ranges::count(links.originals(side, id), write) > 0;
  });
}

CallComparison CallComparer::compare(const Row& row) const {
  const auto [a, b] = row;
  CallComparison comparison;
  Oddity& oddity = comparison.oddity;
  oddity.arguments = calls.differences(runs[kCapture].layer(a), runs[kReplay].layer(b), slack);
  const std::span<const TensorId> first = runs[kCapture].operands(a);
  const std::span<const TensorId> second = runs[kReplay].operands(b);
  for (size_t i = 0; i < std::max(first.size(), second.size()); ++i) {
    const Both<TensorId> views{i < first.size() ? first[i] : kNoTensor,
                               i < second.size() ? second[i] : kNoTensor};
    const int64_t missing = std::ranges::count(views, kNoTensor);
    if (missing == 1) {
      oddity.arguments.push_back(
          {text("only the {} has an operand {}",
                side_name(views[kReplay] == kNoTensor ? kCapture : kReplay), i + 1)});
    }
    if (missing > 0) continue;
    const bool is_same =
        have_same_digests(runs, row, i) && runs[kCapture].tensor(views[kCapture]).type.shape ==
                                               runs[kReplay].tensor(views[kReplay]).type.shape;
    if (!is_same && !is_buffer_of_kernel(runs[kCapture], a, views[kCapture]))
      compare_operands(row, views, comparison);
  }
  comparison.only_passes_on &= !oddity.is_own();
  return comparison;
}

}  // namespace firstdiff::align
