// The layer that an option such as --layer names.
#pragma once

#include "capture/worker/supervisor.h"

namespace firstdiff {

/// `typed` is a layer's name, or else its number in a report.
int64_t find_layer(const std::filesystem::path& bundle, const std::string& typed,
                   const Supervision& supervision, const std::string& option = "--layer");

}  // namespace firstdiff
