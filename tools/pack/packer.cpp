#include "tools/pack/packer.h"

#include <algorithm>

#include "capture/cut/slice.h"
#include "capture/cut/weights.h"
#include "compare/replay/check.h"
#include "compare/report/render.h"
#include "compare/result/first_nan.h"
#include "tools/inspect/inspect_task.h"
#include "tools/reduce/tasks.h"

namespace firstdiff {
namespace {

/// Replays the zip as the bundle was replayed, and looks for the suspect's failure.
bool shows_fault(const PackTask& task, ReplayTask replay, const PackSummary& summary,
                 const LayerReport& suspect, const Supervision& supervision) {
  if (std::ranges::any_of(summary.private_data, &PrivateValues::left_out))
    replay.bundle.weights.push_back(task.bundle.path);
  replay.bundle.path = task.output;
  replay.details = false;
  const Report report =
      supervise_replay(replay, supervision,
                       task.options.suspect_alone ? ReplayEnd::kLastLayer : ReplayEnd::kFirstFault);
  const LayerReport& row = summary.contents == PackContents::kLayer
                               ? report.layers.back()
                               : report.layers.at(task.options.suspect.value());
  return is_failure(row.verdict) && row.side == suspect.side;
}

/// Empty if the suspect alone does not fit, or does not show the fault.
std::optional<PackSummary> pack_suspect_alone(PackTask task, const ReplayTask& replay,
                                              const LayerReport& suspect,
                                              const Supervision& supervision) {
  task.options.suspect_alone = true;
  PackSummary summary;
  try {
    summary = supervise(task, supervision);
  } catch (const Error&) {
    return std::nullopt;  // Any error but the size limit will recur with the next zip.
  }
  summary.shows_fault = shows_fault(task, replay, summary, suspect, supervision);
  return *summary.shows_fault ? std::optional(summary) : std::nullopt;
}

/// Checks that an abridged zip still shows the fault, which may depend on the layers before it.
PackSummary pack_with_fault(PackTask task, const ReplayTask& replay, const LayerReport& suspect,
                            const Supervision& supervision) {
  PackSummary summary = supervise(task, supervision);
  summary.shows_fault =
      !summary.abridged || shows_fault(task, replay, summary, suspect, supervision);
  if (*summary.shows_fault) return summary;
  if (summary.contents != PackContents::kLayer) {
    if (std::optional<PackSummary> alone = pack_suspect_alone(task, replay, suspect, supervision))
      return *alone;
  }
  task.options.warning = text(
      "the fault of '{}' did not show when this zip was replayed where it was packed; firstdiff "
      "reduce keeps what a fault needs",
      suspect.name);
  summary = supervise(task, supervision);
  summary.shows_fault = false;
  return summary;
}

bool was_replayed(const LayerReport& row) {
  return row.replay && row.replay->status != LayerStatus::kSkipped;
}

bool lacks_operands(const Recording& recording, int64_t layer) {
  const auto is_stored = [&](TensorId id) {
    return recording.tensors[id] && recording.tensors[id]->stored == Stored::kAll;
  };
  return slice_of(recording.graph, {layer}, is_stored).layers.size() > 1;
}

/// Chooses the side whose finding the script is to show, and has that side's operands computed
/// again if the bundle lacks them.
ScriptRequest script_request(const Report& report, Subject subject, const PackTask& task,
                             const std::optional<ReplayTask>& replay,
                             const std::filesystem::path& operands,
                             const Supervision& supervision) {
  const LayerReport& row = report.layers.at(subject.layer);
  ScriptRequest request{subject};
  const ReplayOptions how = replay ? replay->options : ReplayOptions{};
  if (how.precision || how.settings != Settings::kRecorded || how.run.tuning != Tuning{}) {
    request.obstacle = "it could not run the layer with" + task.options.replay_words;
    return request;
  }
  const bool is_lacking =
      was_replayed(row) && lacks_operands(inspect_bundle(task.bundle, supervision), subject.layer);
  const std::optional<FirstNan> nan = first_nan(report);
  const bool makes_nan = nan && nan->layer == &row;
  const bool only_here =
      (fails_in_replay(row) && row.replay->finding.verdict > row.capture.finding.verdict) ||
      (makes_nan && nan->side == Side::kReplay && !is_failure(row.verdict));
  const bool also_here = was_replayed(row) &&
                         row.replay->finding.verdict == row.capture.finding.verdict &&
                         (!makes_nan || nan->side == Side::kBoth);
  const LayerRecord& record = only_here || (is_lacking && also_here) ? *row.replay : row.capture;
  request.finding = {.fault = record.finding,
                     .has_raised = has_raised(record),
                     .on_gpu = report.capture_stack.backend != "cpu" ||
                               (report.replay_stack && report.replay_stack->backend == "cuda")};
  if (makes_nan && record.nonfinite && !is_failure(record.finding.verdict))
    request.finding.nonfinite = record.nonfinite->place;
  // A layer that crashed does not say whether it had the bundle's inputs.
  const bool had_others = record.status == LayerStatus::kCrashed ? how.chained : !row.same_inputs;
  if (is_lacking || (only_here && had_others)) {
    if (!attempt(RecomputeTask{*replay, {subject.layer}, operands}, supervision).result)
      request.obstacle = "the layers that compute its operands did not run here";
    request.recomputed = operands;
    request.input_digests = record.input_digests;
  }
  return request;
}

/// The page lists values of the suspect alone, since the zip may leave the other layers out.
void add_pages(Report report, PackOptions& pack) {
  constexpr size_t kMostLayers = 100'000;  // A browser would take too long over more.
  pack.short_page = render_html_without_layers(report);
  if (report.layers.size() > kMostLayers) return;
  for (LayerReport& layer : report.layers) {
    if (!layer.view || !layer.view->detail || &layer - report.layers.data() == pack.suspect)
      continue;
    LayerView view = *layer.view;
    view.detail->focus.reset();
    view.detail->neighbours.clear();
    for (auto* picture : {&view.detail->capture, &view.detail->replay}) {
      if (*picture) (*picture)->elements.clear();
    }
    layer.view = std::make_shared<const LayerView>(std::move(view));
  }
  pack.page = render_html(report);
}

}  // namespace

PackSummary PackTask::run(Worker& worker) const {
  Bundle opened = open_for_task(worker, {bundle.path}, Weights::kOptional);
  const std::set<TensorId> shared = supply_weights(opened, bundle.weights, true);
  if (!bundle.weights.empty() && shared.empty())
    fail("no array of --weights matches a weight of the bundle; it may be another checkpoint");
  announce_layers(worker, opened.recording().graph);
  return pack(opened, options, shared, output);
}

PackResult supervise_pack(PackTask task, const std::optional<ReplayTask>& replay,
                          const std::filesystem::path& operands, const Supervision& supervision) {
  Report report = replay ? supervise_replay(*replay, supervision)
                         : report_alone("capture", inspect_bundle(task.bundle, supervision));
  PackOptions& pack = task.options;
  // A replay that could not begin would hide the bundle's own findings behind "not reached".
  std::optional<Report> own;
  if (replay && !report.finished && std::ranges::none_of(report.layers, was_replayed)) {
    own = report_alone("capture", inspect_bundle(task.bundle, supervision));
    own->notes = report.notes;
  }
  const Report& shown = own ? *own : report;
  const std::optional<Subject> subject = pack.suspect ? Subject{*pack.suspect} : subject_of(shown);
  if (subject) {
    if (subject->is_suspect()) pack.suspect = subject->layer;
    pack.script = script_request(shown, *subject, task, replay, operands, supervision);
  } else {
    pack.script.obstacle =
        "no layer is known to be wrong, to make a NaN or to raise an error; --layer names one";
  }
  add_pages(shown, pack);
  pack.markdown = render_markdown(shown);
  const LayerReport* suspect = pack.suspect ? &report.layers[*pack.suspect] : nullptr;
  PackSummary summary = replay && suspect != nullptr && is_failure(suspect->verdict)
                            ? pack_with_fault(task, *replay, *suspect, supervision)
                            : supervise(task, supervision);
  return {std::move(report), std::move(summary)};
}

}  // namespace firstdiff
