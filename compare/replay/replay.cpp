#include "compare/replay/replay.h"

#include <algorithm>
#include <utility>

#include "base/enum_names.h"
#include "capture/pytorch/composites.h"
#include "capture/pytorch/torch_backend.h"
#include "capture/run/back_to_back.h"
#include "capture/run/bundle_sources.h"
#include "capture/run/precision.h"
#include "compare/replay/check.h"
#include "compare/replay/detail_collector.h"
#include "compare/replay/layer_comparison.h"
#include "compare/replay/output_comparison.h"
#include "compare/replay/replay_walk.h"
#include "compare/replay/replayed_decisions.h"
#include "kernels/core/device_copy.h"
#include "kernels/referee/judging/referee.h"

namespace firstdiff {
namespace {

/// Empty if the recording's graph serves as it is.
std::optional<Graph> altered_graph(const Recording& recording, const ReplayOptions& options) {
  if (options.settings == Settings::kRecorded && !options.precision && !options.tolerance)
    return std::nullopt;
  Graph graph = recording.graph;
  if (options.settings == Settings::kDefaults) graph = with_library_defaults(std::move(graph));
  if (options.precision) graph = with_precision(std::move(graph), *options.precision);
  return with_tolerance(std::move(graph), options.tolerance);
}

class Replayer {
 public:
  Replayer(const Bundle& bundle, Backend& backend, const ReplayOptions& options,
           ReplayProgress& progress, DetailCollector* details)
      : bundle_(bundle),
        backend_(backend),
        options_(options),
        progress_(progress),
        details_(details),
        altered_(altered_graph(bundle.recording(), options)),
        graph_(altered_ ? *altered_ : bundle.recording().graph),
        transfer_(backend.device()),
        finals_(bundle.recording()) {}

  void run(Report& report) {
    if (options_.tolerance) rejudge_capture(report);
    const bool chained = options_.chained || bundle_.recording().keep == Keep::kDigest;
    bool substituted = false;
    bool finals_are_end_to_end = true;
    each_layer([&](int64_t index, LayerRun& layer) {
      LayerReport& row = report.layers[index];
      OutputComparison comparison(bundle_, layer, transfer_);
      if (may_inherit(index, layer, row.capture)) {
        layer.inherit(row.capture.finding);
      } else {
        comparison.start_loading();
        layer.judge();
        comparison.finish_loading();
      }
      // A digest bundle lacks the values that a tolerance needs, but the replay has the same bits.
      // That does not hold for a random layer, whose finding is about newly drawn numbers.
      if (options_.tolerance && !needs_the_run(row.capture.finding) && !is_reused(layer.layer()) &&
          has_captured_bits(layer, row.capture)) {
        row.capture.finding = layer.record().finding;
      }
      layer.examine(backend_, options_.run);
      comparison.measure();
      row.replay = layer.record();
      judge_unjudged_kernel(layer, comparison, row.capture);
      compare_sides(row, comparison.pairs(), options_.judge);
      excuse_composite(layer.layer(), row);
      progress_.decided(index, row);
      if (details_ != nullptr) take_details(index, layer, comparison, row);
      seek_remedies_once(index, layer, row);
      finals_.take(layer.layer(), comparison.pairs());
      if (!substituted) decisions_.take(index, layer, comparison.pairs());
      if (substituted && finals_.makes_one(layer.layer())) finals_are_end_to_end = false;
      if (!chained) substituted |= comparison.substitute(layer);
    });
    if (!finals_are_end_to_end) run_chained();
    report.outputs = finals_.reports();
    report.decision = decisions_.first(report);
    if (options_.run.no_sync) report_races(report);
  }

 private:
  void rejudge_capture(Report& report) {
    rejudge(bundle_, options_.tolerance, backend_.device(), progress_, into_capture_side(report),
            report.notes);
    for (int64_t index = 0; index < std::ssize(report.layers); ++index)
      progress_.decided(index, report.layers[index]);
  }

  /// Without PyTorch, a composite function is nothing but its operators, which have been replayed.
  void excuse_composite(const Layer& layer, LayerReport& row) const {
    if (row.verdict != Verdict::kIncomplete || row.capture.finding.verdict != Verdict::kRounding ||
        layer.op != kOpaque || pytorch::calls_pytorch(backend_) || !pytorch::is_composite(layer))
      return;
    row.verdict = Verdict::kIdentical;
    row.note = "only its operators were replayed, since this function is PyTorch's own";
  }

  /// --import may give a reference that the recording did not have.
  void judge_unjudged_kernel(const LayerRun& layer, const OutputComparison& comparison,
                             LayerRecord& captured) {
    if (captured.status != LayerStatus::kRan || captured.finding.verdict != Verdict::kIncomplete ||
        !layer.ran() || layer.record().finding.verdict == Verdict::kIncomplete ||
        captured.input_digests != layer.record().input_digests)
      return;
    if (const std::optional<Call> call = comparison.as_captured(layer.preserved()))
      judge_stored_kernel(backend_, *call, captured.finding);
  }

  void report_races(Report& report) {
    std::vector<LayerRecord> alone;
    for (const LayerReport& row : report.layers) alone.push_back(row.replay.value());
    for (auto& [index, finding] : find_races(graph_, backend_, bundle_sources(bundle_, transfer_),
                                             alone, options_.run, progress_, report.notes)) {
      LayerReport& row = report.layers[index];
      row.replay->finding = std::move(finding);
      compare_sides(row, {}, options_.judge);
    }
  }

  void each_layer(const std::function<void(int64_t, LayerRun&)>& visit) {
    walk_replay({bundle_, graph_, backend_, transfer_, options_.run.tuning, progress_},
                std::ssize(graph_.layers), visit);
  }

  void take_details(int64_t index, const LayerRun& layer, const OutputComparison& comparison,
                    LayerReport& row) {
    const std::optional<LoadedSide> replayed = loaded_side(layer);
    std::optional<LoadedSide> captured;
    // The captured outputs can be judged here if the inputs and the permissions are the same.
    if (replayed && row.same_inputs && row.capture.status == LayerStatus::kRan &&
        !options_.precision && options_.settings == Settings::kRecorded) {
      if (const std::optional<Call> call = comparison.as_captured(replayed->call))
        captured = {replayed->device, *call, row.capture.launch.method};
    }
    row.view = std::make_shared<LayerView>(
        details_->take(index, row, comparison.pairs(), captured, replayed));
    progress_.decided(index, row);
  }

  /// Only for the first wrong layer, and only after its verdict has reached the supervisor.
  void seek_remedies_once(int64_t index, LayerRun& layer, LayerReport& row) {
    Finding& finding = row.replay->finding;
    // For a kernel that fails only at times, a remedy could seem to work by luck. A broken link
    // between GPUs is the exception: it gives new junk each time, but another route avoids it.
    const bool mendable = finding.verdict == Verdict::kWrong ||
                          (finding.verdict == Verdict::kUnstable && row.op == kDeviceCopy);
    if (!mendable || is_reused(layer.layer()) || finding.failing == 0 ||
        std::exchange(sought_remedies_, true))
      return;
    layer.seek_remedies(backend_, options_.run.tuning);
    finding.diagnosis = layer.record().finding.diagnosis;
    finding.remedies = layer.record().finding.remedies;
    progress_.decided(index, row);
  }

  /// A second pass without substitutes or a referee, for the end-to-end difference.
  void run_chained() {
    each_layer([&](int64_t index, const LayerRun& layer) {
      if (!finals_.makes_one(layer.layer()) && !decisions_.may_find(layer.layer())) return;
      OutputComparison comparison(bundle_, layer, transfer_);
      comparison.measure();
      decisions_.take(index, layer, comparison.pairs());
      finals_.take(layer.layer(), comparison.pairs());
    });
  }

  /// Only a passing finding is inherited. Failures and new random numbers are judged again.
  [[nodiscard]] bool may_inherit(int64_t index, const LayerRun& layer,
                                 const LayerRecord& captured) const {
    const Recording& recording = bundle_.recording();
    return !is_reused(layer.layer()) && captured.finding.verdict == Verdict::kRounding &&
           recording.referee == kRefereeVersion &&
           recording.graph.layers[index].permissions == layer.layer().permissions &&
           has_captured_bits(layer, captured);
  }

  /// Whether the layer's inputs and outputs both have the bits that they had at capture.
  [[nodiscard]] bool has_captured_bits(const LayerRun& layer, const LayerRecord& captured) const {
    const Recording& recording = bundle_.recording();
    if (!layer.ran() || captured.status != LayerStatus::kRan ||
        captured.input_digests != layer.record().input_digests) {
      return false;
    }
    return std::all_of(
        layer.results().begin(), layer.results().end(), [&](const LayerRun::Result& result) {
          return recording.graph.tensor(result.tensor).type == result.values->type() &&
                 recording.tensors[result.tensor]->digests == result.digests;
        });
  }

  const Bundle& bundle_;
  Backend& backend_;
  const ReplayOptions& options_;
  ReplayProgress& progress_;
  DetailCollector* details_;
  std::optional<Graph> altered_;
  const Graph& graph_;
  Transfer transfer_;
  FinalOutputs finals_;
  ReplayedDecisions decisions_{bundle_};
  bool sought_remedies_ = false;
};

}  // namespace

Report replay_outline(const Bundle& bundle, const ReplayOptions& options) {
  Report report = outline("compare", bundle.recording());
  // Under a tolerance, replay() judges the capture side again on its own device.
  if (!options.tolerance) current_findings(bundle, {}, into_capture_side(report), report.notes);
  report.judge = options.judge;
  report.replay_stack.emplace();
  if (options.precision)
    report.notes.emplace_back(NoteKind::kReplayOption,
                              "--precision " + name_of(*options.precision));
  if (options.settings == Settings::kDefaults) {
    report.notes.emplace_back(NoteKind::kReplayOption,
                              "the libraries' defaults: TF32 in convolutions, 16-bit partial sums");
  }
  return report;
}

void replay(const Bundle& bundle, Backend& backend, const ReplayOptions& options, Report& report,
            ReplayProgress& progress, DetailCollector* details) {
  Replayer(bundle, backend, options, progress, details).run(report);
  report.replay_stack = backend.describe();
  report.finished = true;
}

void stop_replay(Report& report, std::optional<int64_t> layer, const LayerRecord& record) {
  for (int64_t index = 0; index < std::ssize(report.layers); ++index) {
    LayerReport& row = report.layers[index];
    // A layer that ran out of memory in the second pass has its verdict already.
    const bool stopped_here =
        index == layer && (!row.replay || record.status == LayerStatus::kCrashed);
    if (row.replay && !stopped_here) continue;
    row.replay = stopped_here ? record : LayerRecord{.finding = {.note = "not reached"}};
    compare_sides(row, {}, report.judge);
  }
}

}  // namespace firstdiff
