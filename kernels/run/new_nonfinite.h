// Telling a NaN or an infinity that a layer made from one that it was given or asked for.
#pragma once

#include <optional>

#include "kernels/core/backend.h"
#include "kernels/core/device.h"

namespace firstdiff {

/// Whether one NaN among the layer's operands spoils what many elements go into, as in a product,
/// a norm, a sum or a loss.
bool spreads_nans(const Layer& layer);

/// The call's inputs must be as they were before it ran, and `made` has the kinds of each output.
std::optional<NewNonfinite> find_new_nonfinite(Device& device, const Call& call,
                                               std::span<const ValueKinds> made);

}  // namespace firstdiff
