// Matching another runtime's outputs (--recorded) to a model's tensors.
#pragma once

#include "formats/arrays/listing.h"
#include "formats/import/model/model.h"

namespace firstdiff {

using RecordedOutputs = std::map<TensorId, ArrayPtr>;

/// Returns the arrays that are layers' outputs, in the graph's dtypes, and adds notes to the model
/// on whatever was converted, missing or unused. Throws if a shape differs or nothing matches.
RecordedOutputs match_recorded(const ArrayListing& listing, Model& model);

}  // namespace firstdiff
