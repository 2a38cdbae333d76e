#include "compare/align/decisions.h"

#include <algorithm>

#include "compare/align/margin.h"

namespace firstdiff::align {

Decisions::Decisions(const Runs& runs, const Pairing& pairing, LikenessTest& likeness, Calls& calls)
    : runs_(runs), pairing_(pairing), likeness_(likeness), calls_(calls) {
  for (const size_t side : kSides) causes_[side].resize(runs[side].graph().tensors.size(), kNone);
}

int32_t Decisions::cause_of(size_t side, TensorId view) const {
  const TensorId write = view == kNoTensor ? kNoTensor : runs_[side].last_write(view);
  return write == kNoTensor ? kNone : causes_[side][write];
}

void Decisions::act_on(int32_t cause, bool parts) {
  first_ = std::min(first_, cause);
  have_parted_ |= parts;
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
    if (is_next_input) act_on(cause, true);
  }
  for (const Output& output : run.layer(layer).outputs) {
    causes_[side][output.tensor] =
        std::min(earliest, cause_of(side, run.write_beneath(output.tensor)));
  }
}

void Decisions::add(const Row& layers, const Both<TensorId>& chosen, bool within_rounding) {
  const Change change{layers, chosen, within_rounding};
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
      return;
  }
  const auto cause = static_cast<int32_t>(changes_.size());
  changes_.push_back(change);
  for (const size_t each : kSides) {
    const TensorId write = runs_[each].last_write(chosen[each]);
    if (write != kNoTensor) causes_[each][write] = cause;
  }
  // A bundle that lists no results does not say whether item() was called on it.
  if (!list_results(runs_) && element_count(run.tensor(chosen[side]).type.shape) == 1)
    act_on(cause, true);
}

bool Decisions::has_faded(int32_t cause, const Both<TensorId>& views) {
  if (have_same_bits(runs_, views)) return true;
  const bool are_floats = is_float(runs_[kCapture].tensor(views[kCapture]).type.dtype);
  const bool are_comparable_writes =
      runs_[kCapture].recording().tensors[views[kCapture]] &&
      runs_[kReplay].recording().tensors[views[kReplay]] &&
      runs_[kCapture].tensor(views[kCapture]).type == runs_[kReplay].tensor(views[kReplay]).type;
  if (!are_floats && are_comparable_writes) return false;
  const std::optional<Distance> distance = likeness_.stored_distance(views);
  if (!distance || !are_floats) return distance && distance->largest == 0;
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
    if (is_paired(change.layers)) before = likeness_.stored_distance(operands).value_or(before);
    change.faded = scaled(before, 4, roundoff);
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
    return act_on(cause, result->kind == ResultKind::kRead &&
                             !is_float(runs_[side].tensor(result->tensor).type.dtype));
  }
}

ChangedDecision Decisions::described(const Row& layers, const Both<TensorId>& chosen) {
  return describe_decision(runs_, layers, chosen, [&](size_t side, TensorId view) {
    return likeness_.whole_values(side, view);
  });
}

bool Decisions::is_near_tie(const Row& layers, const Both<TensorId>& chosen,
                            const Stretch& stretch) {
  const ChangedDecision decision = described(layers, chosen);
  return decision.margin && !decision.is_drawn &&
         *decision.margin <= likeness_.usual_rounding(stretch).largest * decision.size;
}

std::optional<ChangedDecision> Decisions::first() {
  if (first_ == kNone) return std::nullopt;
  const Change& change = changes_[first_];
  ChangedDecision decision = described(change.layers, change.chosen);
  decision.layer = pairing_.row_of(change.side(), change.layers[change.side()]);
  decision.within_rounding = change.within_rounding;
  return decision;
}

}  // namespace firstdiff::align
