// Getting back the operands that a digest bundle lacks, by running the layers before them.
#pragma once

#include "capture/run/layer_run.h"

namespace firstdiff {

/// Writes the operands of `layers` to `path`, as a bundle that only supply_recomputed() can use.
void recompute_operands(const Bundle& bundle, const std::vector<int64_t>& layers, Backend& backend,
                        const Tuning& tuning, const std::filesystem::path& path,
                        Progress& progress);

void supply_recomputed(Bundle& bundle, const std::filesystem::path& path);

}  // namespace firstdiff
