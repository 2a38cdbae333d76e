// Results of a processor that takes subnormal numbers for zero.
#pragma once

#include "kernels/core/backend.h"
#include "kernels/cpu/host_mirror.h"

namespace firstdiff {

/// A copy of the call on the host, in which each element of the output that flushing explains is
/// replaced by its unflushed value. Flushing is set for each thread, and copies ignore it, so one
/// output may hold elements of both kinds.
Call with_flush_to_zero_undone(HostMirror& mirror, const Call& call, int output, Method method);

}  // namespace firstdiff
