#include "tools/pack/packer.h"

#include <algorithm>

#include "capture/cut/weights.h"
#include "compare/replay/check.h"
#include "compare/report/render.h"
#include "tools/inspect/inspect_task.h"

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
                          const Supervision& supervision) {
  Report report = replay ? supervise_replay(*replay, supervision)
                         : report_alone("capture", inspect_bundle(task.bundle, supervision));
  PackOptions& pack = task.options;
  if (const LayerReport* first = first_divergence(report); first != nullptr && !pack.suspect)
    pack.suspect = first - report.layers.data();
  if (pack.suspect) {
    const LayerReport& row = report.layers.at(*pack.suspect);
    // The listed elements must be those of the bundle's own inputs, in the bundle's own dtypes.
    const bool replayed = fails_in_replay(row) &&
                          row.replay->finding.verdict > row.capture.finding.verdict &&
                          (row.same_inputs || row.replay->status == LayerStatus::kCrashed);
    pack.fault = replayed ? row.replay->finding : row.capture.finding;
  }
  pack.on_gpu = report.capture_stack.backend != "cpu" ||
                (report.replay_stack && report.replay_stack->backend == "cuda");
  const ReplayOptions how = replay ? replay->options : ReplayOptions{};
  pack.altered = how.precision || how.settings != Settings::kRecorded || how.run.tuning != Tuning{};
  pack.markdown = render_markdown(report);
  const LayerReport* suspect = pack.suspect ? &report.layers[*pack.suspect] : nullptr;
  PackSummary summary = replay && suspect != nullptr && is_failure(suspect->verdict)
                            ? pack_with_fault(task, *replay, *suspect, supervision)
                            : supervise(task, supervision);
  return {std::move(report), std::move(summary)};
}

}  // namespace firstdiff
