// Finding the one change that makes a wrong layer right.
#pragma once

#include "capture/run/rerun.h"

namespace firstdiff {

/// Runs the layer with another algorithm, no workspace, no TF32 and another layout, one at a time,
/// and adds to the finding which of them make it right. `launch` is that of the wrong run.
void seek_remedies(Rerun& rerun, const Tuning& tuning, const Launch& launch,
                   const std::vector<std::vector<uint64_t>>& wrong_digests, Finding& finding);

}  // namespace firstdiff
