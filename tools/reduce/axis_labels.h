// Which axes of a layer's inputs must shrink together.
#pragma once

#include <string>
#include <vector>

#include "formats/core/graph.h"

namespace firstdiff {

struct Axis {
  TensorId tensor = kNoTensor;
  int64_t axis = 0;
  int64_t step = 1;  ///< The elements it loses when its dimension loses one step.
};

struct Dimension {
  std::string name;
  std::vector<Axis> axes;     ///< The first is the one whose size is reported.
  bool drops_groups = false;  ///< Each step lowers the attribute `groups` by one.
};

/// Labels the axes of the graph's only layer. It knows the usual ops, and lines up the axes of any
/// other as broadcasting would. dimensions_of() then drops what the shape rule rejects.
std::vector<Dimension> label_axes(const Graph& graph);

}  // namespace firstdiff
