#include "compare/align/trace.h"

#include <algorithm>
#include <set>

#include "compare/align/call_comparison.h"
#include "compare/align/coverage.h"
#include "compare/align/decisions.h"
#include "formats/core/custom_kernel.h"

namespace firstdiff::align {
namespace {

/// After this many tests in a row have failed, what follows is tested only at the results. Each
/// test would otherwise go back over all the others.
constexpr uint8_t kMostFailedTests = 48;
constexpr size_t kMostHarmlessNotes = 3;

class Tracer {
 public:
  Tracer(const Runs& runs, const Pairing& pairing, const TraceHooks& hooks)
      : runs_(runs), pairing_(pairing), hooks_(hooks) {
    for (const size_t side : kSides) failed_tests_[side].resize(runs[side].graph().tensors.size());
    trace_.results = pair_results(runs, pairing);
  }

  Trace run() {
    std::multimap<int64_t, Row> ends;
    for (const Row& end : pairing_.module_ends()) {
      ends.emplace(std::max(pairing_.row_of(kCapture, end[kCapture]),
                            pairing_.row_of(kReplay, end[kReplay])),
                   end);
    }
    auto result = trace_.results.begin();
    for (row_ = 0; row_ < std::ssize(pairing_.rows()) && !decisions_.have_parted(); ++row_) {
      hooks_.enter(row_);
      take_row(pairing_.rows()[row_]);
      for (auto [at, end] = ends.equal_range(row_); at != end && is_searching(); ++at)
        take_module_end(at->second);
      for (; result != trace_.results.end() && result->row == row_; ++result) take_result(*result);
    }
    trace_.decision = decisions_.first();
    account_for_rest();
    return std::move(trace_);
  }

 private:
  [[nodiscard]] bool is_searching() const { return !is_settled_ && !decisions_.have_parted(); }
  [[nodiscard]] bool is_affected(const Both<TensorId>& views) const {
    return decisions_.affects(kCapture, views[kCapture]) ||
           decisions_.affects(kReplay, views[kReplay]);
  }
  [[nodiscard]] const Tensor& captured(const Both<TensorId>& views) const {
    return runs_[kCapture].tensor(views[kCapture]);
  }

  void take_row(const Row& row) {
    has_seen_fault_ |= hooks_.has_fault(row_);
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
    if (is_settled_) {
      std::ranges::for_each(comparison.oddity.sources, [&](const auto& it) { list_source(it); });
      return accept(row, Standing::kAssumed);
    }
    if (comparison.is_same()) return accept(row, Standing::kSame);
    blame_.note(row_, comparison.oddity);
    if (failed >= kMostFailedTests) return;
    if (do_operands_agree(row, comparison)) return accept(row, Standing::kSame);
    bool is_harmless = true;
    for (const Both<TensorId>& writes : outputs_of(row)) {
      is_harmless &= test_output(writes, comparison) == Standing::kTested &&
                     runs_[kCapture].carries_data(writes[kCapture]);
    }
    if (is_harmless) note_harmless(comparison.oddity);
  }

  /// Returns how many tests have failed since the layer's operands last agreed.
  uint8_t pass_on(size_t side, int64_t layer) {
    const Run& run = runs_[side];
    has_unseen_work_ |= run.recording().layers[layer].status != LayerStatus::kRan;
    decisions_.pass_on(side, layer);
    uint8_t failed = 0;
    for (const TensorId id : run.operands(layer)) {
      const TensorId write = id == kNoTensor ? kNoTensor : run.last_write(id);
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

  void join_as_differing(Suspicion suspicion, bool only_passes_on) {
    const Both<TensorId> writes = suspicion.views;
    blame_.attach(writes[kCapture], blame_.suspect(std::move(suspicion), only_passes_on));
    join(writes, Standing::kDiffers);
    doubts_.emplace(pairing_.row_of(kCapture, runs_[kCapture].writer(writes[kCapture])),
                    "its outputs differ by more than rounding, and no result shows what follows");
  }

  /// The layers make one call on operands that agree.
  void accept(const Row& row, Standing standing) {
    const Run& run = runs_[kCapture];
    const Layer& layer = run.layer(row[kCapture]);
    for (const Both<TensorId>& writes : outputs_of(row)) {
      const bool is_doubted = !have_same_bits(runs_, writes) && !is_settled_ &&
                              !is_affected(writes) && (is_reused(layer) || is_custom_kernel(layer));
      if (is_doubted && suspect_hidden_state(row, writes)) continue;
      join(writes, standing);
      if (run.is_decision(writes[kCapture]) && !are_equal(writes))
        decisions_.add(row, writes, !is_settled_ && !has_seen_fault_);
    }
  }

  [[nodiscard]] bool are_equal(const Both<TensorId>& writes) const {
    if (captured(writes).type == runs_[kReplay].tensor(writes[kReplay]).type)
      return have_same_bits(runs_, writes);
    const std::optional<Distance> distance = likeness_.stored_distance(writes);
    return distance && distance->largest == 0;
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
      differs = !are_equal(writes) && (has_other_draws || (is_drawn && same_operands));
    }
    if (!differs || hooks_.has_fault(row_)) return false;
    blame_.note(row_, {.arguments = {{is_drawn ? "other random numbers are drawn"
                                               : "the custom kernel gives other results"}}});
    join_as_differing(
        {.views = writes, .stretch = stretch, .likeness = likeness, .is_drawn = is_drawn}, false);
    return true;
  }

  /// The outputs of some layers say little: only PyTorch can compute them again, or they are a
  /// decision, which may change with the least rounding or hide a large difference.
  bool do_operands_agree(const Row& row, const CallComparison& comparison) {
    const Run& run = runs_[kCapture];
    const bool is_opaque = run.layer(row[kCapture]).op == kOpaque;
    if (comparison.oddity.is_own() || !(is_opaque || run.decides(row[kCapture]))) return false;
    return std::ranges::all_of(comparison.doubtful, [&](const Both<TensorId>& views) {
      return captured(views).type.shape == runs_[kReplay].tensor(views[kReplay]).type.shape &&
             agrees(examine(views, links_.stretch_before(views)).standing);
    });
  }

  Standing test_output(const Both<TensorId>& writes, const CallComparison& comparison) {
    Stretch stretch = links_.stretch_before(writes);
    Likeness likeness = examine(writes, stretch);
    const auto is_weight = [&](const Both<TensorId>& it) {
      return sources_.cause(it) == Cause::kWeights;
    };
    const std::vector<Both<TensorId>>& changed = comparison.oddity.sources;
    // Small changes to many weights add up, though each may be as small as rounding.
    if (std::ranges::any_of(changed, is_weight) && !have_same_bits(runs_, writes))
      likeness.standing = Standing::kDiffers;
    if (likeness.standing == Standing::kDiffers) {
      join_as_differing({writes, std::move(stretch), std::move(likeness)},
                        comparison.only_passes_on);
      return Standing::kDiffers;
    }
    join(writes, likeness.standing);
    if (likeness.standing == Standing::kUnclear) doubts_.emplace(row_, doubt_text(likeness));
    return likeness.standing;
  }

  static std::string doubt_text(const Likeness& likeness) {
    if (likeness.allowed.typical == 0)
      return "it could not be compared, since " + likeness.obstacle;
    return text("the sides differ by {:.2g} of their size, which may or may not be rounding: {}",
                likeness.measured.typical, likeness.obstacle);
  }

  void note_harmless(const Oddity& oddity) {
    for (const Both<TensorId>& sources : oddity.sources) list_source(sources);
    for (const auto& [sentence, is_number] : oddity.arguments) {
      if (!is_number || harmless_.size() == kMostHarmlessNotes ||
          !harmless_.insert(sentence).second)
        continue;
      trace_.notes.push_back(text("in {}, {}, which changes its outputs by no more than rounding",
                                  runs_[kCapture].layer(pairing_.rows()[row_][kCapture]).name,
                                  sentence));
    }
  }

  /// The layer of each side that last decided something in the stretch.
  [[nodiscard]] Row deciders_in(const Stretch& stretch, int64_t count) const {
    Row layers{kNoLayer, kNoLayer};
    for (const size_t side : kSides) {
      const Run& run = runs_[side];
      for (const int64_t layer : stretch.layers[side]) {
        const bool fits = std::ranges::any_of(run.results(layer), [&](TensorId write) {
          return run.is_decision(write) && element_count(run.tensor(write).type.shape) == count;
        });
        if (fits && !run.layer(layer).call.starts_with("region::")) layers[side] = layer;
      }
    }
    return layers;
  }

  /// The likeness of two views, given the faults and the changed decisions before them.
  Likeness examine(const Both<TensorId>& views, const Stretch& stretch) {
    Likeness likeness = likeness_.of(views, stretch);
    const bool are_floats = is_float(captured(views).type.dtype);
    if (!are_floats && likeness.stored && likeness.stored->largest > 0 && !is_affected(views)) {
      const Row layers = deciders_in(stretch, element_count(captured(views).type.shape));
      if (layers != Row{kNoLayer, kNoLayer} && (likeness.standing == Standing::kTested ||
                                                decisions_.is_near_tie(layers, views, stretch))) {
        decisions_.add(layers, views, !has_seen_fault_);
        likeness.standing = Standing::kTested;
      }
    }
    if (likeness.standing == Standing::kTested || (likeness.is_exact && are_floats))
      return likeness;
    const bool follows_fault = std::ranges::any_of(kSides, [&](size_t side) {
      return std::ranges::any_of(stretch.layers[side], [&](int64_t layer) {
        return hooks_.has_fault(pairing_.row_of(side, layer));
      });
    });
    if (follows_fault || is_affected(views)) likeness.standing = Standing::kAssumed;
    return likeness;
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
    Likeness likeness = examine(writes, stretch);
    if (likeness.standing == Standing::kTested) join(writes, Standing::kTested);
    if (likeness.standing == Standing::kDiffers)
      join_as_differing({writes, std::move(stretch), std::move(likeness)}, false);
  }

  /// A difference stands once the same op on both sides reads it outside the module that made it.
  void confirm_what_has_left(const Row& row, const CallComparison& comparison) {
    for (const TensorId write : comparison.differing) {
      const Suspicion& suspicion = *blame_.attached_to(write);
      if (!is_settled_ &&
          !is_within(pairing_.shared_module(kCapture, row[kCapture]), suspicion.scope))
        confirm(suspicion);
    }
  }

  void confirm(const Suspicion& suspicion) {
    is_settled_ = true;
    Explanation explanation = blame_.explain(suspicion, row_);
    if (explanation.difference.cause == Cause::kInputs && has_unseen_work_) {
      trace_.uncompared[explanation.row] =
          "its inputs differ, and they may come from work that was not recorded";
      return;
    }
    // Those that cause the difference come first.
    std::vector<SourceDifference> earlier = std::exchange(trace_.sources, {});
    listed_.clear();
    for (const SourceDifference& it : explanation.sources) list_source(it);
    for (const SourceDifference& it : earlier) list_source(it);
    trace_.explanation = std::move(explanation);
  }

  void list_source(const SourceDifference& source) {
    if (listed_.insert(source.name).second) trace_.sources.push_back(source);
  }
  void list_source(const Both<TensorId>& sources) { list_source(sources_.described(sources)); }

  void take_result(const ResultPair& pair) {
    if (is_searching() && pair.is_whole()) compare_results(pair);
    if (is_searching() && pair.is_missed) {
      const size_t side = pair.results[kCapture] ? kCapture : kReplay;
      missed_.emplace(row_of_maker(side, pair.any().tensor),
                      text("only the {} has this {}", side_name(side),
                           pair.any().kind == ResultKind::kGradient ? "gradient" : "result"));
    }
    if (!decisions_.have_parted()) decisions_.take(pair);
    if (pair.is_whole() && pair.any().kind == ResultKind::kRead &&
        is_float(captured(pair.views()).type.dtype) && !have_same_bits(runs_, pair.views())) {
      const Distance distance = likeness_.stored_distance(pair.views()).value_or(Distance{});
      if (pair.is_certain) comparer_.slack = std::max(comparer_.slack, 8 * distance.largest);
    }
  }

  [[nodiscard]] int64_t row_of_maker(size_t side, TensorId view) const {
    const TensorId write = runs_[side].last_write(view);
    const int64_t layer = write == kNoTensor ? kNoLayer : runs_[side].writer(write);
    return layer == kNoLayer ? row_ : pairing_.row_of(side, layer);
  }

  void compare_results(const ResultPair& pair) {
    const Both<TensorId> views = pair.views();
    const auto doubtful = links_.line_up(views);
    if (doubtful && doubtful->empty()) return compared_.push_back(views);
    for (const Both<TensorId>& writes : doubtful.value_or(std::vector<Both<TensorId>>())) {
      const Suspicion* suspicion = blame_.attached_to(writes[kCapture]);
      if (suspicion != nullptr && writes[kCapture] == views[kCapture]) return confirm(*suspicion);
    }
    Stretch stretch = links_.stretch_before(views);
    Likeness likeness{.standing = is_affected(views) ? Standing::kAssumed : Standing::kDiffers};
    if (pair.has_one_form(runs_)) {
      likeness = examine(views, stretch);
    } else {
      likeness.obstacle = sides_text("The result", type_text(captured(views).type),
                                     type_text(runs_[kReplay].tensor(views[kReplay]).type)) +
                          ".";
    }
    if (agrees(likeness.standing)) return compared_.push_back(views);
    if (likeness.standing == Standing::kDiffers &&
        (pair.is_certain || blame_.earliest_in(stretch) != nullptr))
      return confirm(
          blame_.suspect({views, std::move(stretch), std::move(likeness)}, doubtful.has_value()));
    trace_.uncompared[row_of_maker(kCapture, views[kCapture])] =
        likeness.standing == Standing::kUnclear ? doubt_text(likeness)
                                                : "the programs take different results here, and "
                                                  "it is not clear which stands for which";
  }

  [[nodiscard]] bool has_agreeing_output(int64_t row) const {
    return std::ranges::any_of(outputs_of(pairing_.rows()[row]), [&](const Both<TensorId>& writes) {
      return agrees(links_.of(kCapture, writes[kCapture]).standing);
    });
  }

  void account_for_rest() {
    vouch_for_rows(runs_, pairing_, links_, compared_, trace_);
    for (const auto& [row, doubt] : doubts_) {
      if (trace_.vouched_for[row] && is_paired(pairing_.rows()[row]) && !has_agreeing_output(row))
        trace_.mismatched.insert(row);
    }
    if (trace_.explanation) trace_.mismatched.erase(trace_.explanation->row);
    if (is_settled_) return;
    if (!decisions_.have_parted()) {
      trace_.uncompared.merge(missed_);
      list_lone_steps(runs_, pairing_, trace_);
    }
    for (int64_t row = 0; row < row_; ++row) {
      const Row& layers = pairing_.rows()[row];
      const size_t side = layers[kCapture] == kNoLayer ? kReplay : kCapture;
      const Run& run = runs_[side];
      if (trace_.vouched_for[row] || run.kind(layers[side]) != LayerKind::kComputation ||
          !run.carries_data(run.layer(layers[side]).outputs.front().tensor))
        continue;
      if (const auto doubt = doubts_.find(row); doubt != doubts_.end()) {
        trace_.uncompared.insert(*doubt);
      } else if (compared_.empty() && !decisions_.have_parted()) {
        trace_.uncompared.emplace(row, "it leads to no result that both sides have");
      }
    }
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

  Trace trace_;
  int64_t row_ = 0;
  Both<std::vector<uint8_t>> failed_tests_;  ///< By write.
  std::map<int64_t, std::string> doubts_;    ///< Rows whose outputs failed a test.
  std::map<int64_t, std::string> missed_;
  std::vector<Both<TensorId>> compared_;
  std::set<std::string> listed_;
  std::set<std::string> harmless_;
  bool is_settled_ = false;  ///< The first difference has been found.
  bool has_seen_fault_ = false;
  bool has_unseen_work_ = false;
};

}  // namespace

Trace trace(const Runs& runs, const Pairing& pairing, const TraceHooks& hooks) {
  return Tracer(runs, pairing, hooks).run();
}

}  // namespace firstdiff::align
