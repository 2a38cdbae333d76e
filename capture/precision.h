// Changing the precision in which a graph runs.
#pragma once

#include "formats/model.h"

namespace firstdiff {

/// Gives every floating-point tensor the precision's dtype, with the same strides and offsets in
/// elements, and permits TF32 just if that is the precision.
Graph with_precision(Graph graph, Precision precision);

/// Also converts the sources' values.
Model with_precision(Model model, Precision precision);

/// What cuDNN 8 and cuBLAS 11 on do unless told otherwise: TF32 in convolutions but not in matrix
/// products, and partial sums in 16 bits.
Graph with_library_defaults(Graph graph);

Graph with_tolerance(Graph graph, const std::optional<Tolerance>& tolerance);

}  // namespace firstdiff
