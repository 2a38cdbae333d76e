// Operators that move data. The operands that steer them become attributes.
#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "formats/import/onnx/translators.h"

namespace firstdiff::from_onnx {
namespace {

Shape required_list(Translation& node, size_t operand, const std::string& name) {
  std::optional<Shape> list = node.list(operand, name);
  if (!list) node.reject("lacks its " + name);
  return *std::move(list);
}

}  // namespace

void reshape(Translation& node) {
  node.keep_operands({0});
  Shape sizes = required_list(node, 1, "shape");
  const Shape input = node.shape(0);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] != 0 || node.integer("allowzero", 0) != 0) continue;
    if (axis >= input.size()) {
      node.reject(text("has the shape {}, whose 0 copies an axis that {} lacks", index_text(sizes),
                       shape_text(input)));
    }
    sizes[axis] = input[axis];
  }
  node.set("shape", sizes);
}

void squeeze(Translation& node) {
  node.keep_operands({0});
  Shape sizes = node.shape(0);
  const std::optional<Shape> typed = node.list(1, "axes");
  if (!typed) {
    std::erase(sizes, 1);
  } else {
    for (const size_t axis : node.axes(*typed, sizes.size())) {
      if (sizes[axis] != 1) {
        node.reject(text("cannot remove axis {} of {}", axis, shape_text(node.shape(0))));
      }
      sizes[axis] = -1;
    }
    std::erase(sizes, -1);
  }
  node.set("shape", sizes);
}

void unsqueeze(Translation& node) {
  node.keep_operands({0});
  Shape sizes = node.shape(0);
  const Shape typed = required_list(node, 1, "axes");
  std::vector<size_t> axes = node.axes(typed, sizes.size() + typed.size());
  std::ranges::sort(axes);
  for (const size_t axis : axes) sizes.insert(sizes.begin() + static_cast<int64_t>(axis), 1);
  node.set("shape", sizes);
}

void expand(Translation& node) {
  node.keep_operands({0});
  node.set("shape", node.integers(1, "shape"));
}

void tile(Translation& node) {
  node.keep_operands({0});
  node.set("repeats", node.integers(1, "repeats"));
}

void slice(Translation& node) {
  node.keep_operands({0});
  for (size_t operand = 1; const char* name : {"starts", "ends", "axes", "steps"}) {
    if (const std::optional<Shape> list = node.list(operand++, name)) node.set(name, *list);
  }
}

void split(Translation& node) {
  node.keep_operands({0});
  const int64_t count = std::ssize(node.node().outputs);
  if (const int64_t stated = node.integer("num_outputs", count); stated != count) {
    node.reject(text("has num_outputs={}, but {}", stated, count_text(count, "output")));
  }
  Shape sizes = node.list(1, "split").value_or(Shape{});
  if (sizes.empty()) {
    const Shape input = node.shape(0);
    int64_t left = input[node.axes({node.integer("axis", 0)}, input.size()).front()];
    const int64_t each = (left + count - 1) / count;
    for (int64_t i = 0; i < count; ++i) {
      sizes.push_back(std::min(each, left));
      left -= sizes.back();
    }
  }
  node.set("sizes", sizes);
}

void pad(Translation& node) {
  node.keep_operands({0, 2});
  const size_t rank = node.shape(0).size();
  Shape all(rank);
  std::iota(all.begin(), all.end(), 0);
  const std::vector<size_t> axes = node.axes(node.list(3, "axes").value_or(all), rank);
  const Shape given = required_list(node, 1, "pads");
  if (given.size() != 2 * axes.size()) {
    node.reject(text("has the pads {}, but needs {} numbers", index_text(given), 2 * axes.size()));
  }
  Shape pads(2 * rank);
  for (size_t i = 0; i < axes.size(); ++i) {
    pads[axes[i]] = given[i];
    pads[rank + axes[i]] = given[axes.size() + i];
  }
  node.set("pads", pads);
}

}  // namespace firstdiff::from_onnx
