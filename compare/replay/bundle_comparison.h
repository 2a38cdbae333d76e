// Comparing two bundles.
#pragma once

#include "capture/worker/progress.h"
#include "compare/result/report.h"
#include "formats/bundle/bundle.h"

namespace firstdiff {

class DetailCollector;

/// Two recordings from PyTorch may be of different programs. Any other two must be of one model,
/// with the same inputs. It reads only the tensors whose digests differ, unless it collects
/// details.
Report compare_bundles(const Bundle& capture, const Bundle& replay, Judge judge,
                       const std::optional<Tolerance>& tolerance, Progress& progress,
                       DetailCollector* details = nullptr);

}  // namespace firstdiff
