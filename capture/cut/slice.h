// Some of a graph's layers as a graph of their own. Every operand keeps its memory layout.
#pragma once

#include <functional>
#include <vector>

#include "formats/bundle/bundle.h"
#include "formats/import/model/model.h"

namespace firstdiff {

/// The outputs of dropped layers become sources of the slice.
struct Slice {
  Graph graph;
  std::vector<TensorId> origins;  ///< Each tensor's id in the whole graph.
  std::vector<int64_t> layers;    ///< Each layer's position in the whole graph.
};

using HasValues = std::function<bool(TensorId output)>;

Slice whole_slice(const Graph& graph);

/// Also keeps any layer whose output is needed but has no values, as in a digest bundle or for a
/// workspace. The outputs of the last layer become the graph's outputs.
Slice slice_of(const Graph& graph, const std::vector<int64_t>& layers, const HasValues& has_values);

/// Takes `has_values` from what the bundle stores.
Slice slice_of(const Bundle& bundle, const std::vector<int64_t>& layers);

Model model_of(const Bundle& bundle, const Slice& slice);

/// Whether a source holds a user's own data, or what was computed from it.
inline bool is_private(const Source& source) { return !source.recipe && !source.synthetic; }

}  // namespace firstdiff
