// Judging one bundle against the referee alone.
#pragma once

#include "capture/worker/progress.h"
#include "compare/result/report.h"
#include "formats/bundle/bundle.h"
#include "kernels/core/backend.h"

namespace firstdiff {

class DetailCollector;

/// Whether the finding is of instability, stray writes or a race, which stored values cannot show.
inline bool needs_the_run(const Finding& finding) {
  return finding.verdict == Verdict::kUnstable || finding.note == kOperandWasWritten ||
         (is_failure(finding.verdict) && finding.failing == 0);
}

/// Replaces the finding on a custom kernel's stored outputs if the back end has a reference for it,
/// and returns whether it did.
bool judge_stored_kernel(Backend& backend, const Call& call, Finding& finding);

/// Takes a layer's position and its record.
using RecordTaker = std::function<void(int64_t, LayerRecord)>;

/// Passes each layer to `take`, judged again wherever the bundle has the data. Other layers keep
/// their stored findings, and a note counts them. Under a tolerance those layers are `incomplete`
/// instead, unless an element that their finding lists is beyond it. `references` may know those of
/// custom kernels.
void rejudge(const Bundle& bundle, const std::optional<Tolerance>& tolerance, Device& device,
             Progress& progress, const RecordTaker& take, Notes& notes,
             DetailCollector* details = nullptr, ExplainedLayer* explained = nullptr,
             Backend* references = nullptr);

/// Passes on the stored findings if this release's referee made them and there is no tolerance.
/// Otherwise it calls rejudge() on the CPU.
void current_findings(const Bundle& bundle, const std::optional<Tolerance>& tolerance,
                      const RecordTaker& take, Notes& notes);

RecordTaker into_capture_side(Report& report);

/// The report on a recording's findings as they stand.
Report report_alone(const std::string& command, const Recording& recording);

Report check(const Bundle& bundle, const std::optional<Tolerance>& tolerance, Backend& backend,
             Progress& progress, DetailCollector* details = nullptr,
             std::optional<int64_t> explained = {});

}  // namespace firstdiff
