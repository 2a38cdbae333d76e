// Comparing two bundles of one model.
#pragma once

#include "capture/worker/progress.h"
#include "compare/result/report.h"
#include "formats/bundle/bundle.h"

namespace firstdiff {

class DetailCollector;

/// Reads only the tensors whose digests differ, unless it collects details. Throws if the bundles
/// are of different models.
Report compare_bundles(const Bundle& capture, const Bundle& replay, Judge judge,
                       const std::optional<Tolerance>& tolerance, Progress& progress,
                       DetailCollector* details = nullptr);

}  // namespace firstdiff
