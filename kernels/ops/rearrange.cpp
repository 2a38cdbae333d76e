// Ops in which each output axis walks along one input axis: transpose, slice, expand and tile.
#include "kernels/shapes/op.h"
#ifndef __CUDA_ARCH__
#include <algorithm>
#include <numeric>
#endif

namespace firstdiff::ops::rearrange {

struct Reference {
  static constexpr const char* kModule = "rearrange";

  /// Output coordinate i along an axis reads element (start + i * step) % period, `stride` apart.
  Dims start{};
  Dims step{};
  Dims period{};
  Dims stride{};

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Dims index = context.result().index_of(position);
    int64_t offset = 0;
    for (int axis = 0; axis < context.result().rank; ++axis) {
      const int64_t at = start[axis] + index[axis] * step[axis];
      offset += (at < period[axis] ? at : at % period[axis]) * stride[axis];
    }
    return copy_of(context.input(0), offset);
  }
};

#ifndef __CUDA_ARCH__
namespace {

/// Output axis i walks along input axis axes[i]; -1 repeats one element.
Reference along(const View& x, const Shape& axes) {
  Reference reference;
  const Dims from = dims_of(axes);
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    reference.step[axis] = 1;
    reference.period[axis] = from[axis] < 0 ? 1 : x.shape[from[axis]];
    reference.stride[axis] = from[axis] < 0 ? 0 : x.strides[from[axis]];
  }
  return reference;
}

Shape counting(size_t count, int64_t first = 0) {
  Shape axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Plan transpose(Signature& signature) {
  signature.expect_inputs(1, 1);
  const Shape input = signature.shape(0);
  const Shape all = counting(input.size());
  Shape axes = signature.has("perm") ? signature.integers("perm") : Shape(all.rbegin(), all.rend());
  Shape shape;
  for (int64_t& axis : axes) {
    axis = signature.axis(axis, signature.rank(0));
    shape.push_back(input[axis]);
  }
  if (!std::is_permutation(axes.begin(), axes.end(), all.begin(), all.end())) {
    signature.reject("'perm' is {}, but must name each axis once", index_text(axes));
  }
  return {along(signature.input(0), axes), signature.dtype(), shape};
}

Plan expand(Signature& signature) {
  signature.expect_inputs(1, 1);
  const Shape shape = signature.broadcast(signature.shape(0), signature.integers("shape"));
  return {along(signature.input(0), counting(shape.size(), signature.rank(0) - std::ssize(shape))),
          signature.dtype(), shape};
}

Plan tile(Signature& signature) {
  signature.expect_inputs(1, 1);
  Shape shape = signature.shape(0);
  const Shape repeats = signature.integers("repeats", shape.size(), 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = element_count(Shape{shape[axis], repeats[axis]});
  }
  return {along(signature.input(0), counting(shape.size())), signature.dtype(), shape};
}

Plan slice(Signature& signature) {
  signature.expect_inputs(1, 1);
  Shape shape = signature.shape(0);
  const Shape starts = signature.integers("starts");
  const Shape ends = signature.integers("ends");
  const Shape axes = signature.has("axes") ? signature.integers("axes") : counting(starts.size());
  const Shape steps =
      signature.has("steps") ? signature.integers("steps") : Shape(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    signature.reject("'starts', 'ends', 'axes' and 'steps' must be equally long");
  }
  Reference reference = along(signature.input(0), counting(shape.size()));
  std::set<int> seen;
  for (size_t i = 0; i < starts.size(); ++i) {
    const int axis = signature.axis(axes[i], signature.rank(0));
    if (steps[i] == 0 || !seen.insert(axis).second) {
      signature.reject("axis {} has a step of 0, or is sliced twice", axis);
    }
    const int64_t size = shape[axis];
    const int64_t step = std::clamp(steps[i], -size - 1, size + 1);
    const int64_t back = step < 0 ? 1 : 0;
    const auto inside = [&](int64_t at, int64_t least) {
      return std::min(std::max(at < 0 ? at + size : at, least), size - back);
    };
    reference.start[axis] = inside(starts[i], 0);
    reference.step[axis] = step;
    const int64_t distance = (inside(ends[i], -back) - reference.start[axis]) * (1 - 2 * back);
    shape[axis] = math::divide_up(std::max<int64_t>(distance, 0), std::abs(step));
  }
  return {reference, signature.dtype(), shape};
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return {{"transpose", transpose}, {"expand", expand}, {"tile", tile}, {"slice", slice}};
}
#endif

}  // namespace firstdiff::ops::rearrange
