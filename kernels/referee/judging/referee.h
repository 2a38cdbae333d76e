// Judges a layer's outputs against float64 results computed from that layer's own inputs.
#pragma once

#include "formats/core/findings.h"
#include "kernels/core/backend.h"
#include "kernels/core/device.h"
#include "kernels/referee/judging/row_result.h"

namespace firstdiff {

/// Stored findings count only if they have this version. scripts/referee_version.py raises it.
constexpr int64_t kRefereeVersion = 24;

/// The call's inputs must be as they were before the layer ran (with_inputs_preserved). `method` is
/// kUnknown for another runtime's outputs. Every element is judged on `device`, and every element
/// that the finding lists has been recomputed on the CPU. `rows` gets one entry for each output.
Finding judge(Device& device, const Call& whole, Method method,
              std::vector<RowResults>* rows = nullptr);

/// Adds an output's finding to its layer's, which starts as kIdentical. The worst verdict wins.
void merge_into(Finding& layer, Finding output);

/// Recomputes the float64 result for a finding's first failure from its evidence alone; the call's
/// views need no data. Empty if the finding has no evidence, or not enough.
std::optional<JudgedElement> recompute_from_evidence(const Call& call, const Finding& finding);

}  // namespace firstdiff
