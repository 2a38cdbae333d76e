// Writing a bundle from the operators that a Python process sends as it runs them.
#pragma once

#include <functional>

#include "capture/pytorch/growing_bundle.h"
#include "capture/pytorch/messages.h"

namespace firstdiff::pytorch {

/// Adds the events that follow `first` to the bundle, until the closing one, or until Python has
/// gone; then it returns false. If it throws, GrowingBundle::miss_the_rest() keeps the earlier
/// layers. `has_crashed` tells a crash of Python from a kill, as for lack of memory.
bool record(Channel& channel, const Event& first, GrowingBundle& bundle,
            const std::function<bool()>& has_crashed);

}  // namespace firstdiff::pytorch
