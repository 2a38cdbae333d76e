// The sliding window of convolution and pooling. Also compiled as GPU code.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/core/view.h"

namespace firstdiff {

constexpr int kWindowAxes = 3;
using WindowDims = std::array<int64_t, kWindowAxes>;

/// Always three axes: the real ones come last, after axes of size 1.
struct Window {
  int32_t axes = 0;  ///< How many of the three axes the layer has.
  WindowDims input{1, 1, 1};
  WindowDims output{1, 1, 1};
  WindowDims kernel{1, 1, 1};
  WindowDims strides{1, 1, 1};
  WindowDims dilations{1, 1, 1};
  WindowDims pad_begin{};  ///< Negative only in a transposed convolution.
  WindowDims pad_end{};    ///< Output padding, and the overhang of ceil_mode, are not in it.

  /// How far the dilated kernel reaches.
  [[nodiscard]] constexpr int64_t span(int axis) const {
    return (kernel[axis] - 1) * dilations[axis] + 1;
  }
};

constexpr int64_t volume(const WindowDims& dims) { return dims[0] * dims[1] * dims[2]; }

/// The coordinate of a row-major position in `dims`.
constexpr WindowDims window_index(int64_t position, const WindowDims& dims) {
  return {position / dims[2] / dims[1], position / dims[2] % dims[1], position % dims[2]};
}

/// The strides of a tensor [N, C, ...] along the window's three axes.
constexpr WindowDims spatial_strides(const View& view) {
  return {view.rank > 4 ? view.strides[view.rank - 3] : 0,
          view.rank > 3 ? view.strides[view.rank - 2] : 0, view.strides[view.rank - 1]};
}

/// Where a plane of a tensor [N, C, ...] begins. Planes are numbered through both axes.
constexpr int64_t plane_offset(const View& view, int64_t plane) {
  return plane / view.shape[1] * view.strides[0] + plane % view.shape[1] * view.strides[1];
}

constexpr int64_t dot(const WindowDims& a, const WindowDims& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

/// Calls visit(index) for each index from `first` up to but not including `end`, row-major.
template <class Visit>
void for_each_index(const WindowDims& first, const WindowDims& end, const Visit& visit) {
  for (int64_t i = first[0]; i < end[0]; ++i) {
    for (int64_t j = first[1]; j < end[1]; ++j) {
      for (int64_t k = first[2]; k < end[2]; ++k) visit(WindowDims{i, j, k});
    }
  }
}

}  // namespace firstdiff
