// One pass over a view in host memory.
#pragma once

#include "kernels/core/device.h"

namespace firstdiff {

/// The view must be contiguous.
ViewSummary host_summary(const View& packed, bool with_sample);

/// The view may have any strides. It is quickest with one axis of stride 1.
ValueKinds host_value_kinds(const View& view);

}  // namespace firstdiff
