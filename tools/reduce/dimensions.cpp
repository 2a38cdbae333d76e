#include "tools/reduce/dimensions.h"

#include <algorithm>

#include "formats/core/custom_kernel.h"
#include "kernels/cpu/cpu_catalog.h"
#include "kernels/shapes/catalog.h"
#include "tools/reduce/operands.h"

namespace firstdiff {
namespace {

int64_t size_of_axis(const Graph& graph, const Axis& axis) {
  return graph.tensor(axis.tensor).type.shape[axis.axis];
}

bool has_axis(const Dimension& dimension, const Axis& wanted) {
  return std::ranges::any_of(dimension.axes, [&](const Axis& axis) {
    return axis.tensor == wanted.tensor && axis.axis == wanted.axis;
  });
}

void add_axis(Dimension& dimension, const Axis& axis) {
  if (!has_axis(dimension, axis)) dimension.axes.push_back(axis);
}

/// Adds the output axes that shrink along. Returns false if the shape rule rejects a step fewer.
bool add_inferred_axes(const Graph& graph, Dimension& dimension) {
  Graph smaller = graph;
  drop_steps(smaller, dimension, 1);
  std::vector<OutputType> inferred;
  try {
    inferred = op_catalog().infer(smaller, smaller.layers[0]);
  } catch (const Error&) {
    return false;
  }
  for (size_t i = 0; const TensorId id : own_outputs(graph.layers[0])) {
    const Shape& before = graph.tensor(id).type.shape;
    const Shape& after = inferred.at(i++).type.shape;
    for (int64_t axis = 0; axis < std::ssize(before); ++axis) {
      if (after.at(axis) < before[axis])
        add_axis(dimension, {id, axis, before[axis] - after[axis]});
    }
  }
  return true;
}

/// Without a shape rule, guesses an output axis of the same size and place, from either end.
/// PyTorch's results are checked against the guess, so a wrong one only stops the layer.
void add_guessed_axes(const Graph& graph, Dimension& dimension) {
  const Axis first = dimension.axes.front();
  const int64_t from_the_end = std::ssize(graph.tensor(first.tensor).type.shape) - first.axis;
  for (const TensorId id : own_outputs(graph.layers[0])) {
    const Shape& shape = graph.tensor(id).type.shape;
    for (const int64_t axis : {std::ssize(shape) - from_the_end, first.axis}) {
      if (axis < 0 || axis >= std::ssize(shape) || shape[axis] != size_of_axis(graph, first))
        continue;
      add_axis(dimension, {id, axis});
      break;
    }
  }
}

void add_twin_axes(const Graph& graph, const std::map<TensorId, TensorId>& leader_of,
                   Dimension& dimension) {
  for (const Axis& axis : std::vector(dimension.axes)) {
    for (const auto& [id, leader] : leader_of) {
      if (leader != axis.tensor || id == leader) continue;
      add_axis(dimension,
               {id, twin_axis(graph.tensor(leader), axis.axis, graph.tensor(id)), axis.step});
    }
  }
}

}  // namespace

std::vector<Dimension> dimensions_of(const Graph& graph) {
  // Their arguments or their graphs hold their operands' sizes.
  if (is_triton_launch(graph.layers[0]) || graph.layers[0].call.starts_with("region::")) return {};
  const auto leader_of = leading_operands(graph);
  if (!leader_of) return {};
  std::vector<Dimension> dimensions;
  for (const Dimension& labelled : label_axes(graph)) {
    Dimension dimension{labelled.name, {}, labelled.drops_groups};
    for (const Axis& axis : labelled.axes) add_axis(dimension, axis);
    if (dimension.axes.empty() || shrink_range_of(graph, dimension, {}).count == 1) continue;
    if (!is_known_op(graph.layers[0].op)) {
      add_guessed_axes(graph, dimension);
    } else if (!add_inferred_axes(graph, dimension)) {
      continue;
    }
    add_twin_axes(graph, *leader_of, dimension);
    // One tensor may be several operands, and a flattened output follows several dimensions.
    const auto is_taken = [&](const Axis& axis) {
      return std::ranges::any_of(dimensions,
                                 [&](const Dimension& other) { return has_axis(other, axis); });
    };
    if (std::ranges::none_of(dimension.axes, is_taken)) dimensions.push_back(std::move(dimension));
  }
  return dimensions;
}

ShrinkRange shrink_range_of(const Graph& graph, const Dimension& dimension,
                            std::optional<Place> failure) {
  const Axis& first = dimension.axes.front();
  ShrinkRange range{dimension.name, size_of_axis(graph, first), first.step,
                    size_of_axis(graph, first)};
  for (const Axis& axis : dimension.axes) {
    range.count = std::min(range.count, 1 + (size_of_axis(graph, axis) - 1) / axis.step);
    if (failure && axis.tensor == graph.layers[0].outputs.at(failure->output).tensor) {
      const Shape index = coordinate(failure->position, graph.tensor(axis.tensor).type.shape);
      range.focus = index[axis.axis] / axis.step;
    }
  }
  return range;
}

void drop_steps(Graph& graph, const Dimension& dimension, int64_t dropped) {
  for (const auto& [tensor, axis, step] : dimension.axes)
    graph.tensors[tensor].type.shape[axis] -= dropped * step;
  Layer& layer = graph.layers[0];
  if (dimension.drops_groups)
    layer.attributes["groups"] = integer_attribute(layer, "groups", 1) - dropped;
}

}  // namespace firstdiff
