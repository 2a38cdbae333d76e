#include "compare/align/decisions.h"

#include <algorithm>

namespace firstdiff::align {

Decisions::Decisions(const Runs& runs, const Pairing& pairing, LikenessTest& likeness, Calls& calls)
    : runs_(runs), pairing_(pairing), likeness_(likeness), calls_(calls) {
  for (const size_t side : kSides) causes_[side].resize(runs[side].graph().tensors.size(), kNone);
}

int32_t Decisions::cause_of(size_t side, TensorId view) const {
  const TensorId write = runs_[side].last_write(view);
  return write == kNoTensor ? kNone : causes_[side][write];
}

void Decisions::act_on(int32_t cause, Steering steering) {
  first_ = std::min(first_, cause);
  effective_.push_back(static_cast<size_t>(cause));
  steering_ = std::max(steering_, steering);
}

void Decisions::pass_on(size_t side, int64_t layer) {
  if (changes_.empty()) return;
  const Run& run = runs_[side];
  int32_t earliest = kNone;
  for (const TensorId id : run.operands(layer)) {
    const int32_t cause = cause_of(side, id);
    if (cause == kNone) continue;
    earliest = std::min(earliest, cause);
    const Change& change = changes_[cause];
    const bool is_next_input =
        !is_float(run.tensor(id).type.dtype) &&
        run.step(layer) > runs_[change.side()].step(change.layers[change.side()]);
    if (is_next_input) act_on(cause, Steering::kLikely);
    have_parted_ |= is_next_input;
  }
  for (const Output& output : run.layer(layer).outputs) {
    causes_[side][output.tensor] =
        std::min(earliest, cause_of(side, run.write_beneath(output.tensor)));
  }
}

std::optional<size_t> Decisions::add(const Decided& decided, const Both<TensorId>& reached,
                                     bool within_rounding) {
  const auto& [layers, chosen] = decided;
  const Change change{decided, within_rounding};
  const size_t side = change.side();
  const Run& run = runs_[side];
  if (const int32_t cause = cause_of(side, chosen[side]); cause != kNone) {
    // Top-k and top-p cut off unlikely candidates just before a sample, which hardly moves it.
    const Change& earlier = changes_[cause];
    const Run& other = runs_[earlier.side()];
    const int64_t filter = earlier.layers[earlier.side()];
    if (!is_reused(run.layer(layers[side])) || is_reused(other.layer(filter)) ||
        other.step(filter) != run.step(layers[side]) ||
        other.module(filter) != run.module(layers[side]))
      return std::nullopt;
  }
  const auto cause = static_cast<int32_t>(changes_.size());
  changes_.push_back(change);
  for (const size_t each : kSides) {
    const TensorId write = runs_[each].last_write(reached[each]);
    if (write != kNoTensor) causes_[each][write] = cause;
  }
  // A bundle that lists no results does not say whether item() was called on it.
  if (!list_results(runs_) && element_count(run.tensor(chosen[side]).type.shape) == 1)
    act_on(cause, Steering::kLikely);
  return changes_.size() - 1;
}

bool Decisions::has_faded(int32_t cause, const Both<TensorId>& views) {
  if (have_same_bits(runs_, views)) return true;
  if (!is_float(runs_[kCapture].tensor(views[kCapture]).type.dtype))
    return likeness_.are_equal(views);
  const std::optional<Distance> distance = likeness_.stored_distance(views);
  if (!distance) return false;
  Change& change = changes_[cause];
  if (!change.faded) {
    Distance before;
    double roundoff = 0;
    Both<TensorId> operands{};
    for (const size_t side : kSides) {
      if (change.layers[side] == kNoLayer) continue;
      operands[side] = runs_[side].operands(change.layers[side]).front();
      roundoff = std::max(roundoff, calls_.roundoff(runs_[side], change.layers[side]));
    }
    if (is_paired(change.layers) && change.within_rounding)
      before = likeness_.stored_distance(operands).value_or(before);
    change.faded = scaled(before, 4, roundoff);
    change.faded->typical = std::min(change.faded->typical, kLargestEstimate);
  }
  return !exceeds(*distance, *change.faded);
}

void Decisions::let_fade(const Both<TensorId>& writes) {
  const int32_t cause =
      std::min(cause_of(kCapture, writes[kCapture]), cause_of(kReplay, writes[kReplay]));
  if (cause == kNone || !has_faded(cause, writes)) return;
  for (const size_t side : kSides)
    causes_[side][writes[side]] = cause_of(side, runs_[side].write_beneath(writes[side]));
}

void Decisions::take(const ResultPair& pair) {
  for (const size_t side : kSides) {
    const std::optional<ProgramResult>& result = pair.results[side];
    const int32_t cause = result ? cause_of(side, result->tensor) : kNone;
    if (cause == kNone) continue;
    if (pair.is_whole() ? has_faded(cause, pair.views()) : result->kind != ResultKind::kRead)
      return;
    const DType dtype = runs_[side].tensor(result->tensor).type.dtype;
    if (result->kind != ResultKind::kRead || is_float(dtype)) return act_on(cause, Steering::kNone);
    const Change& change = changes_[cause];
    const DType decided = runs_[change.side()].tensor(change.chosen[change.side()]).type.dtype;
    const bool is_count = decided == DType::kBool && dtype != DType::kBool;
    return act_on(cause, is_count ? Steering::kPossible : Steering::kLikely);
  }
}

ChangedDecision Decisions::described(const Decided& decided) {
  return describe_decision(runs_, decided, [&](size_t side, TensorId view) {
    return likeness_.whole_values(side, view);
  });
}

bool Decisions::is_near_tie(const Decided& decided, const Stretch& stretch) {
  const ChangedDecision decision = described(decided);
  return decision.margin && !decision.is_drawn &&
         *decision.margin <= likeness_.usual_rounding(stretch).largest * decision.size;
}

std::optional<ChangedDecision> Decisions::first() {
  if (first_ == kNone) return std::nullopt;
  const Change& change = changes_[first_];
  ChangedDecision decision = described(change);
  decision.layer = pairing_.row_of(change.side(), change.layers[change.side()]);
  decision.within_rounding = change.within_rounding;
  // The bound on a sample's margin holds only for the same random numbers.
  if (decision.is_drawn && !decision.within_rounding) decision.margin.reset();
  decision.parts_the_runs = have_parted_;
  return decision;
}

}  // namespace firstdiff::align
