// The sliding window of convolution and pooling. Also compiled as GPU code.
#pragma once

#include <array>
#include <cstdint>

namespace firstdiff {

constexpr int kWindowAxes = 3;
using WindowDims = std::array<int64_t, kWindowAxes>;

/// Always three axes: the real ones come last, after axes of size 1.
struct Window {
  int32_t axes = 0;  ///< How many are real.
  WindowDims input{1, 1, 1};
  WindowDims output{1, 1, 1};
  WindowDims kernel{1, 1, 1};
  WindowDims strides{1, 1, 1};
  WindowDims dilations{1, 1, 1};
  WindowDims pad_begin{};  ///< Negative only in a transposed convolution.
  WindowDims pad_end{};    ///< Output padding, and the overhang of ceil_mode, are not in it.
};

constexpr int64_t volume(const WindowDims& dims) { return dims[0] * dims[1] * dims[2]; }

}  // namespace firstdiff
