// A model's values on the host.
#pragma once

#include "capture/run/graph_memory.h"
#include "capture/run/transfer.h"
#include "formats/import/model/model.h"

namespace firstdiff {

/// Generates or uploads each source. The model and the transfer must outlive the result.
GraphMemory::SourceLoader model_sources(const Model& model, Transfer& transfer);

/// The values of an input of the model's first layer.
ArrayPtr first_layer_input(const Model& model, TensorId input);

/// The part of an array that has this shape and starts at this coordinate.
ArrayPtr window_of(const ArrayPtr& array, const Shape& start, const Shape& shape);

/// An array that is made when it is first read.
ArrayPtr lazy_array(TensorType type, std::function<ArrayPtr()> make);

/// One digest for each chunk.
std::vector<uint64_t> digests_of(const Array& array);

}  // namespace firstdiff
