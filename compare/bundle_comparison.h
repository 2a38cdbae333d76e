// Comparing two bundles of one model.
#pragma once

#include "capture/progress.h"
#include "compare/report.h"
#include "formats/bundle.h"

namespace firstdiff {

class DetailCollector;

/// Reads only the tensors whose digests differ, unless it collects details. Throws if the bundles
/// are of different models.
Report compare_bundles(const Bundle& capture, const Bundle& replay, Judge judge,
                       const std::optional<Tolerance>& tolerance, Progress& progress,
                       DetailCollector* details = nullptr);

}  // namespace firstdiff
