// The consistency of a recording.
#pragma once

#include "formats/core/recording.h"

namespace firstdiff {

/// Throws unless the graph is valid and every record agrees with it, so that whatever a record
/// counts or points at can be indexed without a further check:
/// - there is one entry per tensor and per layer, and a digest per chunk;
/// - each source has a record, and a recipe or all its values;
/// - a layer that ran has a record for each output that is not undefined;
/// - each place and excerpt of a finding lies inside its tensor;
/// - each result names a tensor, and no more layers than there are.
void validate(const Recording& recording);

/// The lengths of a recording's lists at some moment.
struct ItemCounts {
  int64_t storages = 0;
  int64_t tensors = 0;
  int64_t sources = 0;
  int64_t layers = 0;
  int64_t results = 0;
};

/// Applies the checks of validate() to the items beyond `known`. It does not check the order of
/// reads and writes.
void validate_additions(const Recording& recording, const ItemCounts& known);

/// Removes the items beyond `kept`, and any of the model's outputs that are among them.
void truncate_recording(Recording& recording, const ItemCounts& kept);

}  // namespace firstdiff
