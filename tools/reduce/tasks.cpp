#include "tools/reduce/tasks.h"

#include "capture/cut/rewrite.h"
#include "capture/pytorch/region_cut.h"
#include "capture/run/host_values.h"
#include "compare/replay/check.h"
#include "tools/reduce/case_run.h"
#include "tools/reduce/recomputed_operands.h"

namespace firstdiff {
namespace {

Bundle open_source(Worker& worker, const CaseSource& source) {
  Bundle bundle = open_for_task(worker, source.replay.bundle, Weights::kNeeded);
  if (!source.recomputed.empty()) supply_recomputed(bundle, source.recomputed);
  worker.send(Update::kStage, Stage{Stage::Kind::kWorking});
  return bundle;
}

/// `running` has the layers that will run, which are the bundle's or a case's.
Backend& backend_for(Worker& worker, const ReplayTask& replay, const Bundle& bundle,
                     const Graph& running, Notes& notes) {
  pytorch::PythonChoice python = replay.python;
  python.small = pytorch::is_small_case(running);
  return load_backend(worker, replay.device, notes, python, bundle.recording().graph);
}

}  // namespace

RecomputeTask::Result RecomputeTask::run(Worker& worker) const {
  const Bundle bundle = open_source(worker, {replay});
  const Graph& graph = bundle.recording().graph;
  announce_layers(worker, graph);
  Notes unreported;
  Backend& backend = backend_for(worker, replay, bundle, graph, unreported);
  recompute_operands(bundle, layers, backend, replay.options.run.tuning, output, worker);
  return {};
}

CaseResult TryCaseTask::run(Worker& worker) const {
  const Bundle bundle = open_source(worker, source);
  std::optional<CaseRun> tried;
  try {
    tried.emplace(bundle, wanted, source.replay.options);
  } catch (const Unsupported&) {
    return {};
  }
  const Graph& graph = tried->model().graph;
  announce_layers(worker, graph);
  worker.send(Update::kNews, tried->outline());
  Notes unreported;
  return tried->run(backend_for(worker, source.replay, bundle, graph, unreported), worker);
}

CaseResult supervise_case(const TryCaseTask& task, const Supervision& supervision) {
  CaseResult outline;
  auto tried = attempt(task, supervision, [&](CaseResult news) {
    outline = std::move(news);
    return true;
  });
  if (!tried.was_interrupted()) return tried.take_result();
  // Among layers that run back to back, the crash is reported at the first.
  if (tried.crashed() && (tried.layer == std::ssize(tried.steps.names) - 1 ||
                          tried.phase == Phase::kRunningWithOthers))
    outline.record.finding.verdict = Verdict::kCrashed;
  return outline;
}

Report CaptureCaseTask::run(Worker& worker) const {
  const ReplayTask& replay = source.replay;
  const Bundle bundle = open_source(worker, source);
  Model model = CaseRun(bundle, wanted, replay.options).model();
  model.notes = notes;
  announce_layers(worker, model.graph);
  Notes on_device;
  Backend& backend = backend_for(worker, replay, bundle, model.graph, on_device);
  const CaptureOptions options{.keep = Keep::kDigest, .run = replay.options.run, .crash = crash};
  Report report = capture_and_report(worker, model, backend, options, output, replay.details);
  report.notes.insert(report.notes.end(), on_device.begin(), on_device.end());
  return report;
}

CutRegionTask::Result CutRegionTask::run(Worker& worker) const {
  const ReplayTask& replay = source.replay;
  const Bundle bundle = open_source(worker, source);
  const Model whole = CaseRun(bundle, {.layers = {layer}}, replay.options).model();
  announce_layers(worker, whole.graph);
  Notes unreported;
  Backend& backend = backend_for(worker, replay, bundle, whole.graph, unreported);
  auto* cutter = dynamic_cast<pytorch::RegionCutter*>(&backend);
  if (cutter == nullptr || whole.graph.layers.size() > 1) return {};
  Transfer transfer(backend.device());
  GraphMemory memory(whole.graph, backend.device(), model_sources(whole, transfer));
  std::optional<pytorch::RegionCut> cut = cutter->cut_region(memory.prepare(0));
  if (!cut) return {};
  cut->model.graph.name = whole.graph.name;
  const Report report =
      capture_and_report(worker, cut->model, backend, {.run = replay.options.run}, output, false);
  return {report.layers.back().capture.finding, cut->nodes_before, cut->nodes, cut->runs};
}

Report CutLayerTask::run(Worker& worker) const {
  const Bundle opened = open_for_task(worker, bundle, Weights::kOptional);
  announce_layers(worker, opened.recording().graph);
  const Slice slice = slice_of(opened, {layer});
  RewriteOptions options{.notes = notes};
  options.notes.insert(options.notes.begin(), slice_note(opened.recording().graph, slice));
  return report_alone("capture", rewrite(opened, slice, options, output).value());
}

}  // namespace firstdiff
