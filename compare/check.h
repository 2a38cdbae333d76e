// Judging one bundle against the referee alone.
#pragma once

#include "capture/progress.h"
#include "compare/report.h"
#include "formats/bundle.h"
#include "kernels/device.h"

namespace firstdiff {

/// The bundle's layers with fresh findings wherever it holds the data, and a line in `notes` on
/// those that keep the findings made at capture.
std::vector<LayerRecord> rejudge(const Bundle& bundle, Device& device, Progress& progress,
                                 std::vector<std::string>& notes);

/// The stored findings if this release's referee made them, or else rejudge() on the CPU.
std::vector<LayerRecord> current_findings(const Bundle& bundle, std::vector<std::string>& notes);

/// The report on a recording's findings as they stand.
Report report_alone(const std::string& command, const Recording& recording);

Report check(const Bundle& bundle, Device& device, Progress& progress);

}  // namespace firstdiff
