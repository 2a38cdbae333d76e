#include "compare/check.h"

#include <algorithm>

#include "capture/bundle_sources.h"
#include "capture/layer_run.h"
#include "capture/precision.h"
#include "compare/detail_collector.h"
#include "compare/verdict.h"
#include "kernels/catalog.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/referee/referee.h"

namespace firstdiff {
namespace {

void require_recorded_digests(const Recording& recording, const LayerRun& layer) {
  for (const LayerRun::Result& result : layer.results()) {
    if (result.digests != recording.tensors[result.tensor]->digests) {
      fail_damaged(recording.graph.tensor(result.tensor).name);
    }
  }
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

}  // namespace

std::vector<LayerRecord> rejudge(const Bundle& bundle, const std::optional<Tolerance>& tolerance,
                                 Device& device, Progress& progress,
                                 std::vector<std::string>& notes, DetailCollector* details) {
  const Recording& recording = bundle.recording();
  std::vector<LayerRecord> records = recording.layers;
  Transfer transfer(device);
  const Graph graph = with_tolerance(recording.graph, tolerance);
  GraphMemory memory(graph, device, bundle_sources(bundle, transfer));
  int64_t taken = 0;
  for (int64_t index = 0; index < std::ssize(records); ++index) {
    LayerRecord& record = records[index];
    const Layer& described = recording.graph.layers[index];
    const std::vector<ArrayPtr> outputs = stored_outputs(bundle, described);
    const bool ran = record.status == LayerStatus::kRan;
    bool recomputed = false;
    if (ran && !outputs.empty()) {
      LayerRun layer(memory, index, progress);
      layer.load(transfer, outputs, record.launch);
      require_recorded_digests(recording, layer);
      recomputed =
          layer.inputs_known() && is_known_op(described.op) && !needs_the_run(record.finding);
      if (recomputed) {
        layer.judge();
        record.finding = layer.record().finding;
      } else {
        layer.inherit(record.finding);
      }
      if (details != nullptr) details->take_alone(index, layer);
    } else {
      memory.pass_over(index);
    }
    if (!ran || recomputed || record.finding.verdict == Verdict::kIncomplete) continue;
    if (tolerance && !needs_the_run(record.finding)) {
      record.finding = under_tolerance(record.finding, *tolerance);
      continue;
    }
    ++taken;
    confirm_from_evidence(dry_call(recording.graph, described), record.finding);
  }
  if (tolerance) {
    const std::string note = text("judged by --rtol {} and --atol {}, not by the derived bounds",
                                  tolerance->relative, tolerance->absolute);
    if (std::count(notes.begin(), notes.end(), note) == 0) notes.push_back(note);
  }
  if (taken > 0) {
    notes.push_back(
        text("{} of {} could not be recomputed from the bundle; they show what the referee{} found "
             "at capture",
             taken, count_text(std::ssize(records), "layer"),
             recording.referee == kRefereeVersion ? "" : " of another release"));
  }
  return records;
}

std::vector<LayerRecord> current_findings(const Bundle& bundle,
                                          const std::optional<Tolerance>& tolerance,
                                          std::vector<std::string>& notes) {
  if (bundle.recording().referee == kRefereeVersion && !tolerance) return bundle.recording().layers;
  Progress quiet;
  return rejudge(bundle, tolerance, cpu_device(), quiet, notes);
}

Report report_alone(const std::string& command, const Recording& recording) {
  Report report = outline(command, recording);
  for (LayerReport& row : report.layers) decide_alone(row);
  report.finished = true;
  return report;
}

Report check(const Bundle& bundle, const std::optional<Tolerance>& tolerance, Device& device,
             Progress& progress, DetailCollector* details) {
  Recording recording = bundle.recording();
  recording.layers = rejudge(bundle, tolerance, device, progress, recording.notes, details);
  return report_alone("check", recording);
}

}  // namespace firstdiff
