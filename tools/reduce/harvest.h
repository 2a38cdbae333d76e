// Getting back the operands that a digest bundle lacks, by running the layers before them.
#pragma once

#include "capture/run/layer_run.h"

namespace firstdiff {

/// Writes what `layers` read to `path`: a bundle of the same graph, good only for supply_harvest().
void harvest(const Bundle& bundle, const std::vector<int64_t>& layers, Backend& backend,
             const Tuning& tuning, const std::filesystem::path& path, Progress& progress);

void supply_harvest(Bundle& bundle, const std::filesystem::path& path);

}  // namespace firstdiff
