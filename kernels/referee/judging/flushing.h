// Results of a processor that takes subnormal numbers for zero.
#pragma once

#include "kernels/core/backend.h"
#include "kernels/cpu/host_mirror.h"

namespace firstdiff {

/// A copy of the call on the host, in which each element of that output that flushing explains has
/// the value that it would have had without. Flushing is set for each thread, and copies ignore it,
/// so one output may hold elements of both kinds.
Call with_flushing_undone(HostMirror& mirror, const Call& call, int output, Method method);

}  // namespace firstdiff
