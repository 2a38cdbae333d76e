// Which Python replays a bundle when none is named.
#pragma once

#include <functional>
#include <string>
#include "formats/core/note.h"

namespace firstdiff::pytorch {

/// Calls `start` with FIRSTDIFF_PYTHON and then with each Python on the path, until one does not
/// throw StackUnavailable, and notes which it was. Throws Stopped if none works, because a pass on
/// firstdiff's own back ends would say nothing about PyTorch.
void start_default_python(const std::function<void(const std::string&)>& start, Notes& notes);

}  // namespace firstdiff::pytorch
