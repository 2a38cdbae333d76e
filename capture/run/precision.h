// Changing the precision in which a graph runs.
#pragma once

#include <functional>

#include "formats/core/note.h"
#include "formats/import/model/model.h"

namespace firstdiff {

std::optional<DType> named_dtype(const Attribute& attribute);

/// Gives floating-point sources and casts the precision's dtype. Outputs follow their shape rules,
/// so statistics stay float32. Strides and offsets stay the same in elements. TF32 is permitted
/// only if it is the precision. Throws unless the result passes check_layers().
Graph with_precision(Graph graph, Precision precision);

/// Throws if a source has positive values too large for the precision. Negative ones, as in masks,
/// only get a note. `values` returns a source's stored values.
void require_range(const Graph& graph, Precision precision,
                   const std::function<ArrayPtr(TensorId)>& values, Notes& notes);

/// Also converts the sources' values.
Model with_precision(Model model, Precision precision);

/// Applies the defaults of cuDNN 8, cuBLAS 11 and later: TF32 in convolutions but not in matrix
/// products, and partial sums in 16 bits.
Graph with_library_defaults(Graph graph);

Graph with_tolerance(Graph graph, const std::optional<Tolerance>& tolerance);

}  // namespace firstdiff
