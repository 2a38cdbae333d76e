#include "compare/replay/check.h"

#include <algorithm>

#include "capture/run/bundle_sources.h"
#include "capture/run/layer_run.h"
#include "capture/run/precision.h"
#include "compare/replay/detail_collector.h"
#include "compare/result/verdict.h"
#include "formats/core/custom_kernel.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/referee/judging/referee.h"
#include "kernels/shapes/catalog.h"

namespace firstdiff {
namespace {

void require_recorded_digests(const Recording& recording, const LayerRun& layer) {
  for (const LayerRun::Result& result : layer.results()) {
    if (result.digests != recording.tensors[result.tensor]->digests) {
      fail_damaged(recording.graph.tensor(result.tensor).name);
    }
  }
}

/// Returns false if the layer has to keep its stored finding.
bool judge_again(LayerRun& layer, const Layer& described, LayerRecord& record,
                 Backend* references) {
  if (layer.inputs_known()) record.nonfinite = layer.record().nonfinite;
  if (references != nullptr && layer.inputs_known() &&
      judge_stored_kernel(*references, layer.preserved(), record.finding)) {
    layer.inherit(record.finding);
    return true;
  }
  if (!layer.inputs_known() || !is_known_op(described.op) || needs_the_run(record.finding)) {
    layer.inherit(record.finding);
    return false;
  }
  layer.judge();
  record.finding = layer.record().finding;
  return true;
}

/// Recomputes a stored failure's first element from the operands that were kept with it.
void confirm_from_evidence(const Call& call, Finding& finding) {
  const auto element = recompute_from_evidence(call, finding);
  if (!element) return;
  const JudgedElement& stored = finding.first_failures.front();
  const auto near = [](double a, double b, double slack) {
    return a == b || (is_nan(a) && is_nan(b)) || magnitude(a - b) <= slack;
  };
  if (near(element->reference, stored.reference, stored.allowed) &&
      near(element->value, stored.value, 0)) {
    finding.diagnosis.emplace_back("The first was recomputed here from its stored operands.");
  } else if (finding.verdict != Verdict::kUnstable) {
    finding = {.note =
                   text("the stored finding has {} for the right value, but its operands give {}",
                        stored.reference, element->reference)};
  }
}

/// What a stored finding still says under a tolerance.
Finding under_tolerance(Finding finding, const Tolerance& tolerance) {
  for (JudgedElement& element : finding.first_failures) {
    element.allowed = tolerance.absolute + tolerance.relative * magnitude(element.reference);
  }
  std::erase_if(finding.first_failures, [](const JudgedElement& element) {
    return magnitude(element.value - element.reference) <= element.allowed;
  });
  if (finding.first_failures.empty())
    return {.note = "the bundle lacks the values that --rtol and --atol need"};
  finding.verdict = Verdict::kWrong;
  finding.diagnosis = {"The bundle lists only some elements, and an earlier one may be wrong too."};
  return finding;
}

/// `taken` counts the layers that kept their stored findings.
void note_rejudging(const Recording& recording, const std::optional<Tolerance>& tolerance,
                    int64_t taken, Notes& notes) {
  if (tolerance) {
    add_once(notes, {NoteKind::kTolerance, text("{} and --atol {}, not by the derived bounds",
                                                tolerance->relative, tolerance->absolute)});
  }
  if (taken > 0) {
    notes.push_back(
        text("{} of {} could not be recomputed from the bundle; they show what the referee{} found "
             "at capture",
             taken, count_text(std::ssize(recording.layers), "layer"),
             recording.referee == kRefereeVersion ? "" : " of another release"));
  }
}

Report decided_alone(Report report) {
  for (LayerReport& row : report.layers) decide_alone(row);
  report.finished = true;
  return report;
}

}  // namespace

bool judge_stored_kernel(Backend& backend, const Call& call, Finding& finding) {
  if (!is_custom_kernel(*call.layer) || needs_the_run(finding)) return false;
  const std::optional<Finding> found = backend.judge_opaque(call);
  if (!found || found->verdict == Verdict::kIncomplete) return false;
  finding = *found;
  return true;
}

void rejudge(const Bundle& bundle, const std::optional<Tolerance>& tolerance, Device& device,
             Progress& progress, const RecordTaker& take, Notes& notes, DetailCollector* details,
             ExplainedLayer* explained, Backend* references) {
  const Recording& recording = bundle.recording();
  Transfer transfer(device);
  const std::optional<Graph> altered =
      tolerance ? std::optional(with_tolerance(recording.graph, tolerance)) : std::nullopt;
  GraphMemory memory(altered ? *altered : recording.graph, device,
                     bundle_sources(bundle, transfer));
  int64_t taken = 0;
  for (int64_t index = 0; index < std::ssize(recording.layers); ++index) {
    LayerRecord record = recording.layers[index];
    const Layer& described = recording.graph.layers[index];
    const std::vector<ArrayPtr> outputs = stored_outputs(bundle, described);
    const bool ran = record.status == LayerStatus::kRan;
    bool recomputed = false;
    if (ran && !outputs.empty()) {
      LayerRun layer(memory, index, progress);
      layer.load(transfer, outputs, record.launch);
      require_recorded_digests(recording, layer);
      recomputed = judge_again(layer, described, record, references);
      if (recomputed && is_known_op(described.op) && explained != nullptr &&
          explained->layer == index)
        judge(device, layer.preserved(), record.launch.method, &explained->outputs);
      if (details != nullptr) details->take_alone(index, layer);
    } else {
      memory.pass_over(index);
    }
    const bool stored = ran && !recomputed && record.finding.verdict != Verdict::kIncomplete;
    if (stored && tolerance && !needs_the_run(record.finding)) {
      record.finding = under_tolerance(record.finding, *tolerance);
    } else if (stored) {
      ++taken;
      confirm_from_evidence(call_without_data(recording.graph, described), record.finding);
    }
    take(index, std::move(record));
  }
  note_rejudging(recording, tolerance, taken, notes);
}

void current_findings(const Bundle& bundle, const std::optional<Tolerance>& tolerance,
                      const RecordTaker& take, Notes& notes) {
  const Recording& recording = bundle.recording();
  Progress quiet;
  if (recording.referee != kRefereeVersion || tolerance)
    return rejudge(bundle, tolerance, cpu_device(), quiet, take, notes);
  for (int64_t index = 0; index < std::ssize(recording.layers); ++index)
    take(index, recording.layers[index]);
}

RecordTaker into_capture_side(Report& report) {
  return [&report](int64_t index, LayerRecord record) {
    record.finding.evidence.clear();
    report.layers[index].capture = std::move(record);
  };
}

Report report_alone(const std::string& command, const Recording& recording) {
  return decided_alone(outline(command, recording));
}

Report check(const Bundle& bundle, const std::optional<Tolerance>& tolerance, Backend& backend,
             Progress& progress, DetailCollector* details, std::optional<int64_t> explained) {
  Report report = outline("check", bundle.recording());
  if (explained) report.explained = {*explained};
  rejudge(bundle, tolerance, backend.device(), progress, into_capture_side(report), report.notes,
          details, report.explained ? &*report.explained : nullptr, &backend);
  return decided_alone(std::move(report));
}

}  // namespace firstdiff
