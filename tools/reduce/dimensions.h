// The ways in which a graph's only layer can shrink.
#pragma once

#include "tools/reduce/axis_labels.h"
#include "tools/reduce/case.h"

namespace firstdiff {

/// Each dimension lists its axes in the inputs, the outputs and the tensors of a PyTorch call.
std::vector<Dimension> dimensions_of(const Graph& graph);

/// The focus is on `failure`, if there is one.
ShrinkRange shrink_range_of(const Graph& graph, const Dimension& dimension,
                            std::optional<Place> failure);

/// Shortens the dimension by `dropped` steps. Strides and storages are left as they are.
void drop_steps(Graph& graph, const Dimension& dimension, int64_t dropped);

}  // namespace firstdiff
