// Some of a graph's layers as a graph of their own, with every operand lying as it did.
#pragma once

#include <functional>
#include <vector>

#include "formats/bundle/bundle.h"
#include "formats/import/model/model.h"

namespace firstdiff {

/// What a dropped layer wrote is a source here.
struct Slice {
  Graph graph;
  std::vector<TensorId> origins;  ///< For each tensor, the one of the whole graph.
  std::vector<int64_t> layers;    ///< Likewise.
};

using HasValues = std::function<bool(TensorId output)>;

Slice whole_slice(const Graph& graph);

/// Also keeps each layer whose output is needed but has no values: in a digest bundle, or a
/// workspace. The last layer's outputs are the result's.
Slice slice_of(const Graph& graph, const std::vector<int64_t>& layers, const HasValues& has_values);

/// With the values that the bundle has.
Slice slice_of(const Bundle& bundle, const std::vector<int64_t>& layers);

Model model_of(const Bundle& bundle, const Slice& slice);

/// Whether a source holds a user's own data, or what was computed from it.
inline bool is_private(const Source& source) { return !source.recipe && !source.synthetic; }

}  // namespace firstdiff
