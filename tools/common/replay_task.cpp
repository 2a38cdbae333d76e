#include "tools/common/replay_task.h"

#include "base/anonymous.h"
#include "capture/run/bundle_sources.h"
#include "capture/run/precision.h"
#include "compare/replay/detail_collector.h"

namespace firstdiff {
namespace {

class RowSender final : public ReplayProgress {
 public:
  explicit RowSender(Worker& worker) : worker_(worker) {}

  void enter(int64_t layer, Phase phase) override { worker_.enter(layer, phase); }
  void decided(int64_t layer, const LayerReport& row) override {
    worker_.send(Update::kNews, ReplayTask::News{.layer = layer, .row = row});
  }

 private:
  Worker& worker_;
};

/// Lends the report to the message, since a copy of a long recording's would be large.
void send_outline(Worker& worker, Report& report) {
  ReplayTask::News news{.outline = std::move(report)};
  worker.send(Update::kNews, news);
  report = std::move(*news.outline);
}

void complete_stopped(Report& report, const WorkerState& worker) {
  if (worker.stack) report.replay_stack = worker.stack;
  LayerRecord record;
  if (worker.failure) {
    report.stopped_by = worker.failure->reason.kind;
    record.finding.note = anonymous(worker.failure->reason.detail);
  }
  if (worker.crashed()) {
    record.status = LayerStatus::kCrashed;
    record.finding.verdict = Verdict::kCrashed;
  } else if (worker.failure) {
    report.notes.emplace_back(NoteKind::kReplayStopped, anonymous(worker.explanation()));
  }
  stop_replay(report, worker.layer, record);
}

}  // namespace

Report ReplayTask::run(Worker& worker) const {
  const Bundle opened = open_for_task(worker, bundle, Weights::kNeeded);
  const Graph& graph = opened.recording().graph;
  announce_layers(worker, graph);
  Report report = replay_outline(opened, options);
  send_outline(worker, report);
  if (options.precision) {
    require_range(
        graph, *options.precision, [&](TensorId id) { return source_values(opened, id); },
        report.notes);
  }
  Backend& backend = load_backend(worker, device, report.notes, python, graph);
  if (device == "auto" && report.capture_stack.backend == "cuda" &&
      worker.loaded().backend == "cpu") {
    const Note* why = find_note(report.notes, NoteKind::kRanOnCpu);
    fail<Stopped>(
        "the bundle is from a GPU, and there is none here to judge{}; --device cpu judges the CPU",
        why == nullptr ? "" : ", since " + why->detail);
  }
  send_outline(worker, report);  // Sent again, so that a crash does not lose the new notes.
  RowSender progress(worker);
  DetailCollector collector;
  replay(opened, backend, options, report, progress, details ? &collector : nullptr);
  collector.attach(report);
  return report;
}

Report supervise_replay(const ReplayTask& task, const Supervision& supervision, ReplayEnd end) {
  std::optional<Report> so_far;
  auto tried = attempt(task, supervision, [&](ReplayTask::News news) {
    if (news.outline) {
      so_far = std::move(news.outline);
      return true;
    }
    const LayerReport& row = so_far.value().layers.at(news.layer) = std::move(news.row);
    return end == ReplayEnd::kLastLayer || !fails_in_replay(row);
  });
  // Under --judge replay, a stack that does not load gives a report instead of an error.
  const bool reportable =
      !tried.failure || tried.was_interrupted() ||
      (tried.failed_with(Failure::Kind::kNoStack) && task.options.judge == Judge::kReplay);
  if (tried.result || !reportable || !so_far) return tried.take_result();
  complete_stopped(*so_far, tried);
  return std::move(*so_far);
}

}  // namespace firstdiff
