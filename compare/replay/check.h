// Judging one bundle against the referee alone.
#pragma once

#include "capture/worker/progress.h"
#include "compare/result/report.h"
#include "formats/bundle/bundle.h"
#include "kernels/core/device.h"

namespace firstdiff {

class DetailCollector;

/// Instability and stray writes were seen in the run, and the stored values cannot show them.
inline bool needs_the_run(const Finding& finding) {
  return finding.verdict == Verdict::kUnstable ||
         (is_failure(finding.verdict) && finding.failing == 0);
}

/// Takes a layer's position and its record.
using RecordTaker = std::function<void(int64_t, LayerRecord)>;

/// Gives the bundle's layers with fresh findings wherever it holds the data, and a line in `notes`
/// on those that keep the findings made at capture. Those findings say little about a tolerance, so
/// under one such layers are not judged, unless an element that they list is beyond it.
void rejudge(const Bundle& bundle, const std::optional<Tolerance>& tolerance, Device& device,
             Progress& progress, const RecordTaker& take, Notes& notes,
             DetailCollector* details = nullptr, ExplainedLayer* explained = nullptr);

/// Gives the stored findings if this release's referee made them and there is no tolerance, or else
/// those of rejudge() on the CPU.
void current_findings(const Bundle& bundle, const std::optional<Tolerance>& tolerance,
                      const RecordTaker& take, Notes& notes);

/// Puts each record on the capture's side of its row.
RecordTaker into_capture_side(Report& report);

/// The report on a recording's findings as they stand.
Report report_alone(const std::string& command, const Recording& recording);

Report check(const Bundle& bundle, const std::optional<Tolerance>& tolerance, Device& device,
             Progress& progress, DetailCollector* details = nullptr,
             std::optional<int64_t> explained = {});

}  // namespace firstdiff
