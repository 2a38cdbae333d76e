#include "compare/align/trace.h"

#include <algorithm>
#include <map>

#include "compare/align/call_comparison.h"
#include "compare/align/examiner.h"
#include "formats/core/custom_kernel.h"

namespace firstdiff::align {
namespace {

/// After this many tests in a row have failed, what follows is tested only at the results. Each
/// test would otherwise go back over all the others.
constexpr uint8_t kMostFailedTests = 48;
/// Two numbers that the programs have read may be taken for roundings up to this far apart.
constexpr double kMostSlack = 0.05;

std::string doubt_text(const Likeness& likeness) {
  if (likeness.allowed.typical == 0) return "it could not be compared, since " + likeness.obstacle;
  return text("the sides differ by {:.2g} of their size, which may or may not be rounding: {}",
              likeness.measured.typical, likeness.obstacle);
}

class Tracer {
 public:
  Tracer(const Runs& runs, const Pairing& pairing, const TraceHooks& hooks)
      : runs_(runs), pairing_(pairing), hooks_(hooks) {
    for (const size_t side : kSides) failed_tests_[side].resize(runs[side].graph().tensors.size());
  }

  Trace run() {
    std::multimap<int64_t, Row> ends;
    for (const Row& end : pairing_.module_ends()) {
      ends.emplace(std::max(pairing_.row_of(kCapture, end[kCapture]),
                            pairing_.row_of(kReplay, end[kReplay])),
                   end);
    }
    std::vector<ResultPair> results = pair_results(runs_, pairing_);
    auto result = results.begin();
    for (row_ = 0; row_ < std::ssize(pairing_.rows()) && !decisions_.have_parted(); ++row_) {
      hooks_.enter(row_);
      examiner_.enter(row_);
      take_row(pairing_.rows()[row_]);
      for (auto [at, end] = ends.equal_range(row_); at != end && is_searching(); ++at)
        take_module_end(at->second);
      for (; result != results.end() && result->row == row_; ++result) take_result(*result);
      confirm_what_has_decided();
    }
    Trace trace = ledger_.close(row_, decisions_.steering() != Steering::kNone);
    trace.decision = decisions_.first();
    if (const std::optional<Suspicion>& padded = examiner_.in_padding())
      trace.differs_in_padding = padded->module;
    trace.results = std::move(results);
    return trace;
  }

 private:
  [[nodiscard]] bool is_searching() const { return !is_settled_ && !decisions_.have_parted(); }
  [[nodiscard]] const Tensor& captured(const Both<TensorId>& views) const {
    return runs_[kCapture].tensor(views[kCapture]);
  }

  void take_row(const Row& row) {
    uint8_t failed = 0;
    for (const size_t side : kSides) {
      if (row[side] != kNoLayer) failed = std::max(failed, pass_on(side, row[side]));
    }
    if (!is_paired(row) || decisions_.have_parted()) return;
    const LayerKind kind = runs_[kCapture].kind(row[kCapture]);
    if (kind == LayerKind::kComposite) return;
    const CallComparison comparison = comparer_.compare(row);
    if (kind == LayerKind::kCopy) {
      if (comparison.is_same()) accept(row, Standing::kSame);
      return;
    }
    std::ranges::for_each(comparison.slightly_changed, [&](const auto& it) { list_source(it); });
    confirm_what_has_left(row, comparison);
    if (decisions_.have_parted()) return;
    if (is_settled_) {
      std::ranges::for_each(comparison.oddity.sources, [&](const auto& it) { list_source(it); });
      return accept(row, Standing::kAssumed);
    }
    if (comparison.is_same()) return accept(row, Standing::kSame);
    blame_.note(row_, comparison.oddity);
    if (failed >= kMostFailedTests) return;
    if (!test_operands(row, comparison)) test_outputs(row, comparison);
  }

  /// Returns how many tests have failed since the layer's operands last agreed.
  uint8_t pass_on(size_t side, int64_t layer) {
    const Run& run = runs_[side];
    has_unseen_work_ |= run.recording().layers[layer].status != LayerStatus::kRan;
    decisions_.pass_on(side, layer);
    uint8_t failed = 0;
    for (const TensorId id : run.operands(layer)) {
      const TensorId write = run.last_write(id);
      if (write != kNoTensor) failed = std::max(failed, failed_tests_[side][write]);
    }
    for (const Output& output : run.layer(layer).outputs)
      failed_tests_[side][output.tensor] = failed;
    return failed;
  }

  [[nodiscard]] std::vector<Both<TensorId>> outputs_of(const Row& row) const {
    std::vector<Both<TensorId>> pairs;
    for (const size_t output :
         outputs_in_common(runs_[kCapture].recording(), runs_[kReplay].recording(), row)) {
      pairs.push_back({runs_[kCapture].layer(row[kCapture]).outputs[output].tensor,
                       runs_[kReplay].layer(row[kReplay]).outputs[output].tensor});
    }
    return pairs;
  }

  void join(const Both<TensorId>& writes, Standing standing) {
    links_.join(writes, standing);
    for (const size_t side : kSides) {
      uint8_t& failed = failed_tests_[side][writes[side]];
      failed = agrees(standing) ? 0 : std::min<uint8_t>(failed + 1, kMostFailedTests);
    }
    if (agrees(standing)) decisions_.let_fade(writes);
  }

  void add_doubt(int64_t row, std::string reason) {
    if (decisions_.steering() != Steering::kLikely) ledger_.add_doubt(row, std::move(reason));
  }

  void join_as_differing(Suspicion suspicion, bool only_passes_on) {
    const Both<TensorId> writes = suspicion.views;
    blame_.attach(writes[kCapture], blame_.suspect(std::move(suspicion), only_passes_on));
    join(writes, Standing::kDiffers);
    add_doubt(pairing_.row_of(kCapture, runs_[kCapture].writer(writes[kCapture])),
              "its outputs differ by more than rounding, and no result shows what follows");
  }

  /// The layers make one call on operands that agree.
  void accept(const Row& row, Standing standing) {
    const Run& run = runs_[kCapture];
    const Layer& layer = run.layer(row[kCapture]);
    for (const Both<TensorId>& writes : outputs_of(row)) {
      const bool is_doubted = !have_same_bits(runs_, writes) && !is_settled_ &&
                              !decisions_.affects(writes) &&
                              (is_reused(layer) || is_custom_kernel(layer));
      if (is_doubted && suspect_hidden_state(row, writes)) continue;
      join(writes, standing);
      if (run.is_decision(writes[kCapture]) && !likeness_.are_equal(writes))
        decisions_.add({row, writes}, writes, !is_settled_ && !examiner_.has_seen_fault());
    }
  }

  /// Neither the random numbers that a call draws nor the code of a custom kernel is in its call.
  bool suspect_hidden_state(const Row& row, const Both<TensorId>& writes) {
    const Layer& layer = runs_[kCapture].layer(row[kCapture]);
    const bool is_drawn = is_reused(layer);
    const std::optional<bool> one_generator =
        calls_.share_generator(layer, runs_[kReplay].layer(row[kReplay]));
    const bool has_other_draws = is_drawn && !one_generator.value_or(true);
    const Stretch stretch = links_.stretch_before(writes);
    const Likeness likeness = likeness_.at_a_glance(writes, stretch);
    bool differs = likeness.standing == Standing::kDiffers ||
                   (likeness.standing == Standing::kUnclear && has_other_draws);
    if (runs_[kCapture].is_decision(writes[kCapture]) || !is_float(captured(writes).type.dtype)) {
      const bool same_operands = runs_[kCapture].recording().layers[row[kCapture]].input_digests ==
                                 runs_[kReplay].recording().layers[row[kReplay]].input_digests;
      differs = !likeness_.are_equal(writes) && (has_other_draws || (is_drawn && same_operands));
    }
    if (!differs || hooks_.has_fault(row_)) return false;
    blame_.note(row_, {.arguments = {{is_drawn ? "other random numbers are drawn"
                                               : "the custom kernel gives other results"}}});
    Suspicion suspicion{
        .views = writes, .stretch = stretch, .likeness = likeness, .is_drawn = is_drawn};
    if (!runs_[kCapture].is_decision(writes[kCapture]) ||
        !add_forced_decision({row, writes}, writes, suspicion))
      join_as_differing(std::move(suspicion), false);
    return true;
  }

  /// The outputs of some layers say little: only PyTorch can compute them again, or they are a
  /// decision, which may change with the least rounding or hide a large difference. Returns whether
  /// the operands have settled the row.
  bool test_operands(const Row& row, const CallComparison& comparison) {
    const Run& run = runs_[kCapture];
    const bool decides = run.decides(row[kCapture]);
    if (comparison.oddity.is_own() || !(decides || run.layer(row[kCapture]).op == kOpaque))
      return false;
    for (const Both<TensorId>& views : comparison.doubtful) {
      if (captured(views).type.shape != runs_[kReplay].tensor(views[kReplay]).type.shape)
        return false;
      Stretch stretch = links_.stretch_before(views);
      Likeness likeness = examiner_.examine(views, stretch);
      if (agrees(likeness.standing)) continue;
      if (!decides || likeness.standing != Standing::kDiffers) return false;
      const Suspicion suspicion{views, std::move(stretch), std::move(likeness)};
      return std::ranges::any_of(outputs_of(row), [&](const Both<TensorId>& writes) {
        return run.is_decision(writes[kCapture]) && !likeness_.are_equal(writes) &&
               add_forced_decision({row, writes}, writes, suspicion);
      });
    }
    accept(row, Standing::kSame);
    return true;
  }

  /// A decision that more than rounding has changed. If it changes a result, the suspicion stands.
  bool add_forced_decision(const Decided& decided, const Both<TensorId>& reached,
                           const Suspicion& suspicion) {
    const std::optional<size_t> change = decisions_.add(decided, reached, false);
    if (!change) return false;
    forced_.emplace(*change, blame_.suspect(suspicion, false));
    join(reached, Standing::kAssumed);
    return true;
  }

  /// Small changes to many weights add up, though each may be as small as rounding.
  [[nodiscard]] bool reads_other_weight(const Oddity& oddity) const {
    return std::ranges::any_of(oddity.sources, [&](const Both<TensorId>& it) {
      return sources_.cause(it) == Cause::kWeights;
    });
  }

  /// So do small updates. A weight belongs to no module's call, so nothing can undo this one.
  [[nodiscard]] bool updates_at_other_rate(TensorId write, const CallComparison& comparison) const {
    return comparison.doubtful.empty() && runs_[kCapture].weight_in(write) != kNoTensor &&
           std::ranges::any_of(comparison.oddity.arguments,
                               [](const ArgumentDifference& it) { return it.gap > kMostSlack; });
  }

  void test_outputs(const Row& row, const CallComparison& comparison) {
    bool is_harmless = true;
    for (const Both<TensorId>& writes : outputs_of(row)) {
      Suspicion it{writes, links_.stretch_before(writes), {}};
      it.likeness = examiner_.examine(writes, it.stretch);
      if (!have_same_bits(runs_, writes) && updates_at_other_rate(writes[kCapture], comparison))
        return confirm(blame_.suspect(std::move(it), false));
      if (!have_same_bits(runs_, writes) && reads_other_weight(comparison.oddity))
        it.likeness.standing = Standing::kDiffers;
      const Standing standing = it.likeness.standing;
      is_harmless &=
          standing == Standing::kTested && runs_[kCapture].carries_data(writes[kCapture]);
      if (standing == Standing::kUnclear) add_doubt(row_, doubt_text(it.likeness));
      if (standing != Standing::kDiffers) {
        join(writes, standing);
        continue;
      }
      const std::optional<Decided> decided = examiner_.decision_behind(writes, it.stretch);
      if (!decided || comparison.only_passes_on || !add_forced_decision(*decided, writes, it))
        join_as_differing(std::move(it), comparison.only_passes_on);
    }
    if (!is_harmless) return;
    for (const Both<TensorId>& sources : comparison.oddity.sources) list_source(sources);
    ledger_.note_harmless(row_, comparison.oddity.arguments);
  }

  /// Where the last operators of a module are not the same, their outputs are likely to be the
  /// module's. If they agree, no later difference is laid to this module.
  void take_module_end(const Row& end) {
    Both<TensorId> writes{};
    for (const size_t side : kSides) {
      const std::vector<TensorId> results = runs_[side].results(end[side]);
      if (results.empty()) return;
      writes[side] = results.front();
      if (links_.of(side, writes[side]).standing != Standing::kOpen ||
          !runs_[side].carries_data(writes[side]) ||
          failed_tests_[side][writes[side]] >= kMostFailedTests)
        return;
    }
    const TensorType& other = runs_[kReplay].tensor(writes[kReplay]).type;
    if (captured(writes).type.shape != other.shape ||
        is_float(captured(writes).type.dtype) != is_float(other.dtype) || links_.line_up(writes))
      return;
    Stretch stretch = links_.stretch_before(writes);
    Likeness likeness = examiner_.examine(writes, stretch);
    if (likeness.standing == Standing::kTested) join(writes, Standing::kTested);
    if (likeness.standing == Standing::kDiffers)
      join_as_differing({writes, std::move(stretch), std::move(likeness)}, false);
  }

  /// A difference stands once the same op on both sides reads it outside the module that made it.
  void confirm_what_has_left(const Row& row, const CallComparison& comparison) {
    for (const TensorId write : comparison.differing) {
      const Suspicion& suspicion = *blame_.attached_to(write);
      if (is_searching() &&
          !is_within(pairing_.shared_module(kCapture, row[kCapture]), suspicion.scope))
        confirm(suspicion);
    }
  }

  void confirm_what_has_decided() {
    for (const size_t change : decisions_.take_effective()) {
      const auto found = forced_.find(change);
      if (found == forced_.end() || is_settled_) continue;
      is_settled_ = true;
      ledger_.conclude(blame_.explain(found->second, row_));
    }
  }

  void confirm(const Suspicion& suspicion) {
    Explanation explanation = blame_.explain(suspicion, row_);
    const Cause cause = explanation.difference.cause;
    // What a program has read may steer it in any way, but changes neither a weight nor an epsilon.
    const Steering steering =
        cause == Cause::kWeights || (explanation.has_other_number && !suspicion.module.empty())
            ? Steering::kNone
            : decisions_.steering();
    if (steering == Steering::kLikely ||
        (steering == Steering::kPossible && cause != Cause::kModule))
      return decisions_.part();
    is_settled_ = true;
    if (steering == Steering::kPossible) {
      ledger_.add_uncompared(
          explanation.row,
          "the programs differ here, which may or may not follow from the changed decision");
    } else if (cause == Cause::kInputs && has_unseen_work_) {
      ledger_.add_uncompared(
          explanation.row, "its inputs differ, and they may come from work that was not recorded");
    } else {
      ledger_.conclude(std::move(explanation));
    }
  }

  void list_source(const Both<TensorId>& sources) {
    if (decisions_.steering() == Steering::kNone || sources_.cause(sources) == Cause::kWeights)
      ledger_.list_source(sources_.described(sources));
  }

  void take_result(const ResultPair& pair) {
    if (is_searching() && pair.is_whole()) compare_results(pair);
    if (is_searching() && pair.lack != nullptr) {
      const size_t side = pair.results[kCapture] ? kCapture : kReplay;
      ledger_.add_lone_result(row_of_maker(side, pair.any().tensor),
                              text("only the {} {}", side_name(side), pair.lack));
    }
    if (!decisions_.have_parted()) decisions_.take(pair);
    if (!pair.is_whole() || pair.any().kind != ResultKind::kRead || !pair.is_certain ||
        !is_float(captured(pair.views()).type.dtype) || have_same_bits(runs_, pair.views()))
      return;
    const double gap = likeness_.stored_distance(pair.views()).value_or(Distance{}).largest;
    if (gap <= kMostSlack) comparer_.slack = std::clamp(8 * gap, comparer_.slack, kMostSlack);
  }

  [[nodiscard]] int64_t row_of_maker(size_t side, TensorId view) const {
    const TensorId write = runs_[side].last_write(view);
    const int64_t layer = write == kNoTensor ? kNoLayer : runs_[side].writer(write);
    return layer == kNoLayer ? row_ : pairing_.row_of(side, layer);
  }

  /// The same calls have made them from tensors that agree, but perhaps not in the padding. The
  /// gradients are not looked at, since they differ only if the loss does.
  void accept_results(const ResultPair& pair) {
    const Both<TensorId> views = pair.views();
    const bool is_taken =
        pair.any().kind == ResultKind::kReturned || pair.any().kind == ResultKind::kRead;
    if (const std::optional<Suspicion>& padded = examiner_.in_padding();
        padded && is_taken && is_float(captured(views).type.dtype) && !decisions_.affects(views)) {
      const Likeness likeness = examiner_.beside_padding(views);
      if (likeness.standing == Standing::kDiffers) return confirm(*padded);
      if (likeness.standing == Standing::kUnclear)
        return ledger_.add_uncompared(row_of_maker(kCapture, views[kCapture]),
                                      doubt_text(likeness));
    }
    ledger_.add_agreeing_results(views);
  }

  void compare_results(const ResultPair& pair) {
    const Both<TensorId> views = pair.views();
    const auto doubtful = links_.line_up(views);
    if (doubtful && doubtful->empty()) return accept_results(pair);
    for (const Both<TensorId>& writes : doubtful.value_or(std::vector<Both<TensorId>>())) {
      const Suspicion* suspicion = blame_.attached_to(writes[kCapture]);
      if (suspicion != nullptr && writes[kCapture] == views[kCapture]) return confirm(*suspicion);
    }
    Suspicion it{views, links_.stretch_before(views), {}};
    Likeness& likeness = it.likeness;
    if (pair.has_one_form(runs_)) {
      likeness = examiner_.examine(views, it.stretch);
    } else {
      likeness.standing = decisions_.affects(views) ? Standing::kAssumed : Standing::kDiffers;
      it.remark = sides_text("The result", type_text(captured(views).type),
                             type_text(runs_[kReplay].tensor(views[kReplay]).type)) +
                  ".";
    }
    if (agrees(likeness.standing)) return ledger_.add_agreeing_results(views);
    if (likeness.standing == Standing::kDiffers &&
        (pair.is_certain || blame_.earliest_in(it.stretch) != nullptr))
      return confirm(blame_.suspect(std::move(it), doubtful.has_value()));
    ledger_.add_uncompared(row_of_maker(kCapture, views[kCapture]),
                           likeness.standing == Standing::kUnclear
                               ? doubt_text(likeness)
                               : "the programs take different results here, and "
                                 "it is not clear which stands for which");
  }

  const Runs& runs_;
  const Pairing& pairing_;
  const TraceHooks& hooks_;
  Links links_{runs_};
  Sources sources_{runs_};
  Calls calls_;
  LikenessTest likeness_{runs_, links_, sources_, calls_};
  Decisions decisions_{runs_, pairing_, likeness_, calls_};
  Blame blame_{runs_, pairing_, sources_};
  CallComparer comparer_{runs_, links_, sources_, calls_};
  Examiner examiner_{{runs_, pairing_, likeness_, decisions_, blame_, hooks_.has_fault}};
  Ledger ledger_{runs_, pairing_, links_};

  int64_t row_ = 0;
  Both<std::vector<uint8_t>> failed_tests_;  ///< By write.
  std::map<size_t, Suspicion> forced_;       ///< By the number of the changed decision.
  bool is_settled_ = false;                  ///< The first difference has been found.
  bool has_unseen_work_ = false;
};

}  // namespace

Trace trace(const Runs& runs, const Pairing& pairing, const TraceHooks& hooks) {
  return Tracer(runs, pairing, hooks).run();
}

}  // namespace firstdiff::align
