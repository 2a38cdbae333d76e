// Running a layer on copies of its operands that lie differently in memory.
#pragma once

#include "kernels/core/backend.h"

namespace firstdiff {

/// Whether an arrangement would change how any operand lies.
bool rearranges(const Call& call, Arrangement arrangement);

/// Backend::run(), through temporaries where the tuning asks for another arrangement.
Launch run_arranged(Backend& backend, const Call& call, const Tuning& tuning);

}  // namespace firstdiff
