// Writing a bundle from the operators that a Python process sends as it runs them.
#pragma once

#include <functional>

#include "capture/pytorch/growing_bundle.h"
#include "capture/pytorch/messages.h"

namespace firstdiff::pytorch {

/// Adds `first` and the later events to the bundle. Returns true at the closing event, and false if
/// Python ends before that. If it throws, GrowingBundle::end_as_incomplete() keeps the earlier
/// layers. `has_crashed` tells a crash of Python from a kill, such as one for lack of memory.
bool record(Channel& channel, const Event& first, GrowingBundle& bundle,
            const std::function<bool()>& has_crashed);

}  // namespace firstdiff::pytorch
