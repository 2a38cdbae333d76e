// Identity strings, which change whenever the thing that they describe may compute differently.
#pragma once

#include "capture/stacks/place.h"

namespace firstdiff {

/// The real path, the size and the time of the last change.
std::string file_identity(const std::filesystem::path& file);

/// Covers the versions and files of the libraries. `loaded` comes from load_and_describe().
std::string stack_identity(const StackPlace& place, const StackDescription& loaded);

/// The host, its driver, its GPUs, and the variables that choose libraries or affect them.
std::string machine_identity();

}  // namespace firstdiff
