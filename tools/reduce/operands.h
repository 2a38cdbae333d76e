// How the operands of a graph's only layer belong together.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "formats/core/graph.h"

namespace firstdiff {

/// The inputs that the op sees, or all of an opaque layer's.
std::vector<TensorId> own_inputs(const Layer& layer);

/// The outputs that the op gives, or all of an opaque layer's that are defined.
std::vector<TensorId> own_outputs(const Layer& layer);

/// The axis of `twin` that runs over the same memory as this one of `view`, or -1.
int64_t twin_axis(const Tensor& view, size_t axis, const Tensor& twin);

/// Maps each operand to the operand that it is another view of, or else to itself. A PyTorch call
/// may pass the op's input with other axes of size 1, and an output may overwrite an input. Empty
/// if such views differ in more than that, or if the call has tensors that the graph lacks.
std::optional<std::map<TensorId, TensorId>> leading_operands(const Graph& graph);

/// An integer attribute. For a list it is the entry at `index`, or else the first.
int64_t integer_attribute(const Layer& layer, const std::string& name, int64_t fallback,
                          size_t index = 0);

}  // namespace firstdiff
