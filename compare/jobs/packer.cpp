#include "compare/jobs/packer.h"

#include "compare/check.h"
#include "compare/report/render.h"

namespace firstdiff {
namespace {

Report report_to_pack(Job job, bool replay, const Supervision& supervision) {
  job.task = replay ? Task::kReplay : Task::kInspect;
  job.output.clear();
  return replay ? supervise_report(job, supervision)
                : report_alone("capture", supervise_inspection(job, supervision));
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
  report.packing = supervise_zip(job, supervision);
  return report;
}

}  // namespace firstdiff
