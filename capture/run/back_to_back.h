// Running a graph again with no wait between its layers, for races that a wait would hide.
#pragma once

#include <map>

#include "capture/run/layer_run.h"

namespace firstdiff {

/// `alone` has each layer's record from a run that waited after every layer. Returns an `unstable`
/// finding for each layer that was right there and fails here, and adds a note on what was done.
std::map<int64_t, Finding> find_races(const Graph& graph, Backend& backend,
                                      const GraphMemory::SourceLoader& loader,
                                      const std::vector<LayerRecord>& alone,
                                      const RunOptions& options, Progress& progress, Notes& notes);

}  // namespace firstdiff
