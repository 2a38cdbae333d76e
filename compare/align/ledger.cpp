#include "compare/align/ledger.h"

#include <algorithm>

#include "base/text.h"

namespace firstdiff::align {

void Ledger::conclude(Explanation explanation) {
  const std::vector<SourceDifference> earlier = std::exchange(trace_.sources, {});
  listed_.clear();
  for (const SourceDifference& it : explanation.sources) list_source(it);
  for (const SourceDifference& it : earlier) list_source(it);
  trace_.explanation = std::move(explanation);
}

void Ledger::list_source(const SourceDifference& source) {
  if (listed_.insert(source.name).second) trace_.sources.push_back(source);
}

void Ledger::note_harmless(int64_t row, const std::vector<ArgumentDifference>& arguments) {
  constexpr size_t kMostNotes = 3;
  for (const auto& [sentence, gap] : arguments) {
    if (gap == 0 || harmless_.size() == kMostNotes || !harmless_.insert(sentence).second) continue;
    trace_.notes.emplace_back(text("in {}, {}, which changes its outputs by no more than rounding",
                                   runs_[kCapture].layer(pairing_.rows()[row][kCapture]).name,
                                   sentence));
  }
}

void Ledger::vouch_for_rows() {
  trace_.vouched_for.resize(pairing_.rows().size());
  for (const size_t side : kSides) {
    const Run& run = runs_[side];
    std::vector<bool> vouched(run.graph().tensors.size());
    const auto vouch_for = [&](TensorId view) {
      if (view == kNoTensor) return;
      for (const TensorId write : run.writes_in(view)) vouched[write] = true;
    };
    for (const Both<TensorId>& views : compared_) vouch_for(views[side]);
    for (int64_t layer = run.size(); layer-- > 0;) {
      const bool agreed = std::ranges::any_of(run.layer(layer).outputs, [&](const Output& output) {
        const Standing standing = links_.of(side, output.tensor).standing;
        return vouched[output.tensor] || standing == Standing::kSame ||
               standing == Standing::kTested;
      });
      if (!agreed) continue;
      trace_.vouched_for[pairing_.row_of(side, layer)] = true;
      std::ranges::for_each(run.operands(layer), vouch_for);
    }
  }
}

void Ledger::list_lone_steps() {
  Both<std::set<std::optional<int64_t>>> steps;
  for (const size_t side : kSides) {
    for (int64_t layer = 0; layer < runs_[side].size(); ++layer)
      steps[side].insert(pairing_.shared_step(runs_[side].step(layer)));
  }
  for (const size_t side : kSides) {
    for (int64_t layer = 0; layer < runs_[side].size(); ++layer) {
      const std::optional<int64_t> step = pairing_.shared_step(runs_[side].step(layer));
      if (step && !steps[1 - side].contains(step))
        add_uncompared(pairing_.row_of(side, layer),
                       text("only the {} has this step", side_name(side)));
    }
  }
}

bool Ledger::has_agreeing_output(const Row& row) const {
  return std::ranges::any_of(runs_[kCapture].results(row[kCapture]), [&](TensorId write) {
    return agrees(links_.of(kCapture, write).standing);
  });
}

/// Whether the row computes with data, and nothing that agrees has come of it.
bool Ledger::is_loose_end(int64_t row) const {
  const Row& layers = pairing_.rows()[row];
  const size_t side = leading_side(layers);
  const Run& run = runs_[side];
  return !trace_.vouched_for[row] && run.kind(layers[side]) == LayerKind::kComputation &&
         run.carries_data(run.layer(layers[side]).outputs.front().tensor);
}

Trace Ledger::close(int64_t searched, bool were_steered) {
  vouch_for_rows();
  for (const auto& [row, doubt] : doubts_) {
    const Row& layers = pairing_.rows()[row];
    if (trace_.vouched_for[row] && is_paired(layers) && !has_agreeing_output(layers))
      trace_.mismatched.insert(row);
  }
  if (trace_.explanation) {
    trace_.mismatched.erase(trace_.explanation->row);
    return std::move(trace_);
  }
  for (const auto& doubt : doubts_) {
    if (doubt.first < searched && is_loose_end(doubt.first)) trace_.uncompared.insert(doubt);
  }
  if (were_steered) return std::move(trace_);
  trace_.uncompared.merge(lone_);
  list_lone_steps();
  if (!compared_.empty() || !trace_.uncompared.empty()) return std::move(trace_);
  for (int64_t row = 0; row < searched; ++row) {
    if (is_loose_end(row)) add_uncompared(row, "it leads to no result that both sides have");
  }
  return std::move(trace_);
}

}  // namespace firstdiff::align
