// Which inputs each output of a pooling covers. Also compiled as GPU code.
#pragma once

#include "kernels/core/math.h"
#include "kernels/reference/window.h"

namespace firstdiff {

/// One window along one axis: the inputs from `first` up to `end`, a dilation apart.
struct WindowRange {
  int64_t first = 0;
  int64_t end = 0;
  int64_t taps = 0;
  int64_t padded = 0;  ///< How many taps lie inside the padded input.
};

struct PoolGeometry {
  Window window;
  bool average = false;
  bool count_include_pad = false;  ///< Counts pad_begin and pad_end, but no overhang beyond them.
  bool adaptive = false;  ///< Only the window's `input` and `output` say where the windows lie.
  bool plane_indices = false;  ///< Indices start again in each plane.
  int64_t divisor = 0;         ///< Replaces the count of an average, unless it is 0.

  [[nodiscard]] WindowRange stretch(int axis, int64_t place) const {
    const int64_t size = window.input[axis];
    if (adaptive) {
      const int64_t first = place * size / window.output[axis];
      const int64_t end = math::divide_up((place + 1) * size, window.output[axis]);
      return {first, end, end - first, end - first};
    }
    const int64_t origin = place * window.strides[axis] - window.pad_begin[axis];
    const int64_t dilation = window.dilations[axis];
    const auto taps_below = [&](int64_t limit) {
      const auto room = math::max<int64_t>(limit - origin, 0);
      return math::min(math::divide_up(room, dilation), window.kernel[axis]);
    };
    const int64_t skipped = taps_below(0);
    const int64_t inside = taps_below(size);
    return {origin + skipped * dilation, origin + inside * dilation, inside - skipped,
            taps_below(size + window.pad_end[axis])};
  }

  [[nodiscard]] bool covers(const WindowDims& place, const WindowDims& at) const {
    for (int axis = 0; axis < kWindowAxes; ++axis) {
      const WindowRange along = stretch(axis, place[axis]);
      if (at[axis] < along.first || at[axis] >= along.end ||
          (at[axis] - along.first) % window.dilations[axis] != 0) {
        return false;
      }
    }
    return true;
  }

  /// What the sum of a window is divided by.
  [[nodiscard]] int64_t count(const WindowDims& place) const {
    if (divisor != 0) return divisor;
    int64_t product = 1;
    for (int axis = 0; axis < kWindowAxes; ++axis) {
      const WindowRange along = stretch(axis, place[axis]);
      product *= count_include_pad ? along.padded : along.taps;
    }
    return product;
  }

  /// The index of a plane's first element.
  [[nodiscard]] int64_t first_index(int64_t plane) const {
    return plane_indices ? 0 : plane * volume(window.input);
  }

  /// Calls visit(at) for each input of the window at `place`, row-major.
  template <class Visit>
  void for_each_input(const WindowDims& place, const Visit& visit) const {
    const std::array<WindowRange, kWindowAxes> along{stretch(0, place[0]), stretch(1, place[1]),
                                                     stretch(2, place[2])};
    for_each_index({}, {along[0].taps, along[1].taps, along[2].taps}, [&](const WindowDims& tap) {
      visit(WindowDims{along[0].first + tap[0] * window.dilations[0],
                       along[1].first + tap[1] * window.dilations[1],
                       along[2].first + tap[2] * window.dilations[2]});
    });
  }

  /// Calls visit(place) for each window that holds the input `at`, row-major.
  template <class Visit>
  void for_each_window(const WindowDims& at, const Visit& visit) const {
    WindowDims first{};
    WindowDims end{};
    for (int axis = 0; axis < kWindowAxes; ++axis) {
      const int64_t places = window.output[axis];
      if (adaptive) {
        first[axis] = at[axis] * places / window.input[axis];
        end[axis] = math::divide_up((at[axis] + 1) * places, window.input[axis]);
      } else {
        const int64_t padded = at[axis] + window.pad_begin[axis];
        first[axis] = math::divide_up(math::max<int64_t>(padded + 1 - window.span(axis), 0),
                                      window.strides[axis]);
        end[axis] = math::min(padded / window.strides[axis] + 1, places);
      }
    }
    for_each_index(first, end, [&](const WindowDims& place) {
      if (covers(place, at)) visit(place);
    });
  }
};

}  // namespace firstdiff
