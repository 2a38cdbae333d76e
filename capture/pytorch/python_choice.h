// Which Python replays a bundle when none is named.
#pragma once

#include <functional>
#include <string>
#include <vector>
#include "formats/core/note.h"

namespace firstdiff::pytorch {

/// Calls `start` with the Python of FIRSTDIFF_PYTHON and then those on the path, until one does not
/// throw StackUnavailable, and says in `notes` which that was. Throws Stopped if all do: a pass by
/// firstdiff's own back ends would say nothing of PyTorch.
void start_default_python(const std::function<void(const std::string&)>& start, Notes& notes);

}  // namespace firstdiff::pytorch
