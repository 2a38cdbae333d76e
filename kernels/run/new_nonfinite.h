// Telling a NaN or an infinity that a layer made from one that it was given or asked for.
#pragma once

#include <optional>

#include "kernels/core/backend.h"
#include "kernels/core/device.h"

namespace firstdiff {

/// Whether one NaN among the op's operands spoils many results, as in a product or a norm.
bool spreads_nans(const std::string& op);

/// The call's inputs must be as they were before it ran, and `made` has the kinds of each output.
std::optional<NewNonfinite> find_new_nonfinite(Device& device, const Call& call,
                                               std::span<const ValueKinds> made);

}  // namespace firstdiff
