// One call of the convolution in cuDNN's legacy API, and the choice of its algorithm.
#pragma once

#include "kernels/cuda/calls/cudnn_tensor.h"
#include "kernels/shapes/geometry.h"

namespace firstdiff::cuda {

/// A case that cuDNN can state: the padding is the window's `pad_begin` on both sides, and `w` is
/// packed in `filter_layout`.
struct Convolution {
  ConvGeometry geometry;
  View x;
  View w;
  View y;
  Layout layout = Layout::kRowMajor;
  Layout filter_layout = Layout::kRowMajor;
  bool filter_gradient = false;  ///< `y` holds dy, and `w` is to be filled with dw.
};

/// Runs the algorithm that the tuning names, or else the first of the heuristic that can run.
Launch convolve(LibraryAttempt& attempt, const Convolution& convolution);

}  // namespace firstdiff::cuda
