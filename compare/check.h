// Judging one bundle against the referee alone.
#pragma once

#include "capture/progress.h"
#include "compare/report.h"
#include "formats/bundle.h"
#include "kernels/device.h"

namespace firstdiff {

class DetailCollector;

/// Instability and stray writes were seen in the run, and the stored values cannot show them.
inline bool needs_the_run(const Finding& finding) {
  return finding.verdict == Verdict::kUnstable ||
         (is_failure(finding.verdict) && finding.failing == 0);
}

/// The bundle's layers with fresh findings wherever it holds the data, and a line in `notes` on
/// those that keep the findings made at capture. Those findings say little about a tolerance, so
/// under one such layers are not judged, unless an element that they list is beyond it.
std::vector<LayerRecord> rejudge(const Bundle& bundle, const std::optional<Tolerance>& tolerance,
                                 Device& device, Progress& progress,
                                 std::vector<std::string>& notes,
                                 DetailCollector* details = nullptr);

/// The stored findings if this release's referee made them and there is no tolerance, or else
/// rejudge() on the CPU.
std::vector<LayerRecord> current_findings(const Bundle& bundle,
                                          const std::optional<Tolerance>& tolerance,
                                          std::vector<std::string>& notes);

/// The report on a recording's findings as they stand.
Report report_alone(const std::string& command, const Recording& recording);

Report check(const Bundle& bundle, const std::optional<Tolerance>& tolerance, Device& device,
             Progress& progress, DetailCollector* details = nullptr);

}  // namespace firstdiff
