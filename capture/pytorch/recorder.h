// Writing a bundle from the operators that a Python process sends as it runs them.
#pragma once

#include "capture/pytorch/growing_bundle.h"
#include "capture/pytorch/messages.h"

namespace firstdiff::pytorch {

/// Adds the events that follow `first` to the bundle, until the closing one, or until Python has
/// gone; then it returns false. If it throws, GrowingBundle::miss_the_rest() keeps the earlier
/// layers.
bool record(Channel& channel, const Event& first, GrowingBundle& bundle);

}  // namespace firstdiff::pytorch
