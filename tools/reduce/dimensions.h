// The ways in which a graph's only layer can shrink.
#pragma once

#include "tools/reduce/axis_labels.h"
#include "tools/reduce/case.h"

namespace firstdiff {

/// Each has its axes in the inputs, the outputs and the tensors of a PyTorch call.
std::vector<Dimension> dimensions_of(const Graph& graph);

/// With the focus on `failure`, if there is one.
Extent extent_of(const Graph& graph, const Dimension& dimension, std::optional<Place> failure);

/// Changes the shapes, and nothing else, to those with `dropped` steps fewer.
void drop_steps(Graph& graph, const Dimension& dimension, int64_t dropped);

}  // namespace firstdiff
