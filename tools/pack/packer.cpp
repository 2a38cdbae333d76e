#include "tools/pack/packer.h"

#include <algorithm>

#include "compare/replay/check.h"
#include "compare/report/render.h"

namespace firstdiff {
namespace {

Report report_to_pack(Job job, bool replay, const Supervision& supervision) {
  job.task = replay ? Task::kReplay : Task::kInspect;
  job.output.clear();
  return replay ? supervise_report(job, supervision)
                : report_alone("capture", supervise_inspection(job, supervision));
}

/// Replays the zip as the bundle was replayed, and looks for the suspect's failure.
bool shows_fault(Job job, const Packing& packing, const LayerReport& suspect,
                 const Supervision& supervision) {
  const std::vector<PrivateValues>& real = packing.real;
  if (std::any_of(real.begin(), real.end(), [](const PrivateValues& v) { return v.left_out; }))
    job.weights.push_back(job.input);
  job.task = Task::kReplay;
  job.input = std::exchange(job.output, {});
  job.details = false;
  job.until_fault = !job.pack.suspect_alone;
  const Report report = supervise_report(job, supervision);
  const LayerReport& row = packing.contents == PackContents::kLayer
                               ? report.layers.back()
                               : report.layers.at(job.pack.suspect.value());
  return is_failure(row.verdict) && row.side == suspect.side;
}

/// Empty if that does not fit, or does not show the fault.
std::optional<Packing> pack_suspect_alone(Job job, const LayerReport& suspect,
                                          const Supervision& supervision) {
  job.pack.suspect_alone = true;
  Packing packing;
  try {
    packing = supervise_zip(job, supervision);
  } catch (const Error&) {
    return std::nullopt;  // Any cause but its size comes again with the next zip.
  }
  packing.shows_fault = shows_fault(job, packing, suspect, supervision);
  return *packing.shows_fault ? std::optional(packing) : std::nullopt;
}

/// Without the layers before it, or on the inputs that this stack gives it, a layer may be right.
Packing pack_with_fault(Job job, const LayerReport& suspect, const Supervision& supervision) {
  Packing packing = supervise_zip(job, supervision);
  packing.shows_fault = !packing.abridged || shows_fault(job, packing, suspect, supervision);
  if (*packing.shows_fault) return packing;
  if (packing.contents != PackContents::kLayer) {
    if (std::optional<Packing> alone = pack_suspect_alone(job, suspect, supervision)) return *alone;
  }
  job.pack.warning = text(
      "the fault of '{}' did not show when this zip was replayed where it was packed; firstdiff "
      "reduce keeps what a fault needs",
      suspect.name);
  packing = supervise_zip(job, supervision);
  packing.shows_fault = false;
  return packing;
}

}  // namespace

Report supervise_packing(Job job, bool replay, const Supervision& supervision) {
  Report report = report_to_pack(job, replay, supervision);
  PackOptions& pack = job.pack;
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
  const ReplayOptions& how = job.replay;
  pack.altered = how.precision || how.settings != Settings::kRecorded || how.run.tuning != Tuning{};
  pack.markdown = render_markdown(report);
  job.task = Task::kPack;
  const LayerReport* suspect = pack.suspect ? &report.layers[*pack.suspect] : nullptr;
  report.packing = replay && suspect != nullptr && is_failure(suspect->verdict)
                       ? pack_with_fault(job, *suspect, supervision)
                       : supervise_zip(job, supervision);
  return report;
}

}  // namespace firstdiff
