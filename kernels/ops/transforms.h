// What Winograd and FFT add to the error of a convolution or of its weight gradient. They mix the
// inputs of a tile, so an element inherits errors from its neighbours. Also compiled as GPU code.
#pragma once

#include "kernels/reference/context.h"
#include "kernels/reference/window.h"

namespace firstdiff {

/// Cuts a window's output into cells: small ones for Winograd, and the whole plane for FFT.
struct Cells {
  const Window& window;
  const Arithmetic& arithmetic;

  [[nodiscard]] int64_t size(int axis) const {
    return arithmetic.transform.spread == Spread::kTile
               ? 4
               : math::max<int64_t>(window.output[axis], 1);
  }

  [[nodiscard]] WindowDims counts() const {
    WindowDims all{};
    for (int axis = 0; axis < kWindowAxes; ++axis) {
      all[axis] = math::divide_up(window.output[axis], size(axis));
    }
    return all;
  }

  /// The largest square, the mean and the largest finite square of the inputs that could share a
  /// tile with a cell. The cells are numbered through all planes of x.
  [[nodiscard]] Row inputs_around(const Operand& x, int64_t index, bool transposed) const {
    const WindowDims cell = window_index(index % volume(counts()), counts());
    WindowDims first{};
    WindowDims end = window.input;
    for (int axis = 0; axis < kWindowAxes && arithmetic.transform.spread == Spread::kTile; ++axis) {
      // Winograd has stride 1. Its largest tiles have 6 outputs for 3 taps, and 9 for 5.
      const int64_t span = window.kernel[axis] - 1;
      const int64_t reach = span == 0 ? 0 : span * 3 / 2 + 2;
      const int64_t start = cell[axis] * size(axis) +
                            (transposed ? window.pad_begin[axis] - span : -window.pad_begin[axis]);
      first[axis] = math::max<int64_t>(start - reach, 0);
      end[axis] = math::min(start + size(axis) + span + reach, end[axis]);
    }
    const int64_t base = plane_offset(x, index / volume(counts()));
    const WindowDims strides = spatial_strides(x);
    double largest = 0;
    double largest_finite = 0;
    double total = 0;
    double count = 0;
    for_each_index(first, end, [&](const WindowDims& at) {
      const double value = x.real(base + dot(at, strides));
      largest = is_nan(value) ? kInfinity : math::max(largest, value * value);
      if (is_finite(value)) largest_finite = math::max(largest_finite, value * value);
      total += value;
      ++count;
    });
    return {largest, total / math::max(count, 1.0), largest_finite};
  }

  /// Allows for a sum of `terms` transformed products, which is of size `scale` before the
  /// transforms magnify it.
  void allow(Estimate& estimate, double scale, int64_t terms) const {
    if (!is_finite(scale)) {
      estimate.exemption =
          arithmetic.transform.is_guess ? Exemption::kDoubtful : Exemption::kNonfinite;
      return;
    }
    // The transforms add a few roundings to those of the sum.
    const double steps = math::sqrt(static_cast<double>(terms)) + 4;
    const double narrowed = 5 * arithmetic.transform.roundoff * scale;
    estimate.slack += amplification() * (arithmetic.slack(steps * scale, 0) + narrowed);
  }

  /// How much larger the transformed values are than the result. FFT is unitary; Winograd's
  /// transforms are not, and worsen quickly with the tile: cuDNN's has 6 points for 3 taps, and 13
  /// for 5, whose first and last outputs are sums of far larger numbers.
  [[nodiscard]] double amplification() const {
    if (arithmetic.transform.spread == Spread::kPlane) return 0.5;
    double product = 1;
    for (const int64_t taps : window.kernel) product *= taps == 1 ? 1 : taps <= 3 ? 2.25 : 48;
    return product;
  }
};

}  // namespace firstdiff
