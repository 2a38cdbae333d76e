// Changing the precision in which a graph runs.
#pragma once

#include <functional>

#include "formats/core/note.h"
#include "formats/import/model/model.h"

namespace firstdiff {

/// The dtype that an attribute names, if it names one.
std::optional<DType> named_dtype(const Attribute& attribute);

/// Gives floating-point sources and casts the precision's dtype, and each layer's outputs those of
/// its shape rule, so that statistics are float32. Strides and offsets stay the same in elements.
/// Permits TF32 just if that is the precision. Throws unless the result passes check_layers().
Graph with_precision(Graph graph, Precision precision);

/// Throws if a source has positive values that the precision cannot hold, and notes each that has
/// such negative ones, as masks do. `values` gives stored ones.
void require_range(const Graph& graph, Precision precision,
                   const std::function<ArrayPtr(TensorId)>& values, Notes& notes);

/// Also converts the sources' values.
Model with_precision(Model model, Precision precision);

/// What cuDNN 8 and cuBLAS 11 on do unless told otherwise: TF32 in convolutions but not in matrix
/// products, and partial sums in 16 bits.
Graph with_library_defaults(Graph graph);

Graph with_tolerance(Graph graph, const std::optional<Tolerance>& tolerance);

}  // namespace firstdiff
