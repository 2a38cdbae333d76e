// Writing a bundle from the operators that a Python process sends as it runs them.
#pragma once

#include <filesystem>

#include "capture/pytorch/messages.h"

namespace firstdiff::pytorch {

/// Takes the events that follow `first` until the closing one, or until Python has gone, and then
/// finishes the bundle at `path`. An operator that was running then has crashed.
Recording record(Channel& channel, const Event& first, const std::filesystem::path& path);

}  // namespace firstdiff::pytorch
