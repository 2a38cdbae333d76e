// Convolution and transposed convolution.
#include "kernels/ops/stored_sum.h"
#include "kernels/ops/transforms.h"
#include "kernels/shapes/op.h"
#ifndef __CUDA_ARCH__
#include "kernels/shapes/conv_rule.h"
#include "kernels/shapes/window_rule.h"
#endif

namespace firstdiff::ops::conv {

/// As a product: a batch is a group, a row an output channel, a column an image and a place in it.
struct Reference {
  static constexpr const char* kModule = "conv";
  static constexpr int kLeft = 1;
  static constexpr int kRight = 0;
  enum Stage { kInputEnergy, kFilterEnergy, kEnergy, kStages };

  ProductSize size;
  Window window;
  WindowDims x_strides{};
  int64_t channels = 0;  ///< The input channels of one group.
  bool transposed = false;
  bool spaced = transposed && window.strides != WindowDims{1, 1, 1};  ///< Some taps meet no input.

  [[nodiscard]] int64_t row(const Context& context, int64_t group, int64_t m) const {
    const Dims& strides = context.input(1).strides;
    return transposed ? group * channels * strides[0] + m * strides[1]
                      : (group * size.rows + m) * strides[0];
  }

  [[nodiscard]] Cursor column(const Context& context, int64_t group, int64_t n) const {
    const Dims& strides = context.input(0).strides;
    const int64_t places = volume(window.output);
    Cursor cursor{n / places * strides[0] + group * channels * strides[1],
                  window_index(n % places, window.output)};
    for (int axis = 0; axis < kWindowAxes; ++axis) {
      int64_t& at = cursor.origin[axis];
      at = transposed ? at + window.pad_begin[axis]
                      : at * window.strides[axis] - window.pad_begin[axis];
    }
    return cursor;
  }

  [[nodiscard]] Step step(const Context& context, int64_t channel, const WindowDims& tap) const {
    const Operand& w = context.input(1);
    const auto shift = [&](int axis) {
      return tap[axis] * (transposed ? -window.dilations[axis] : window.dilations[axis]);
    };
    return {channel * w.strides[transposed ? 0 : 1] + dot(tap, spatial_strides(w)),
            channel * context.input(0).strides[1],
            {shift(0), shift(1), shift(2)}};
  }

  [[nodiscard]] Step step(const Context& context, int64_t k) const {
    const int64_t taps = volume(window.kernel);
    return step(context, k / taps, window_index(k % taps, window.kernel));
  }

  [[nodiscard]] int64_t locate(const Cursor& cursor, const Step& step) const {
    return locate(cursor, step, x_strides);
  }

  [[nodiscard]] int64_t locate(const Cursor& cursor, const Step& step,
                               const WindowDims& strides) const {
    WindowDims at{};
#pragma GCC unroll 3
    for (int axis = 0; axis < kWindowAxes; ++axis) at[axis] = cursor.origin[axis] + step.tap[axis];
    if (spaced) {
#pragma GCC unroll 3
      for (int axis = 0; axis < kWindowAxes; ++axis) {
        const int64_t stride = window.strides[axis];
        if (stride > 1) at[axis] = at[axis] % stride == 0 ? at[axis] / stride : -1;
      }
    }
    return offset_within(window.input, at, strides, cursor.offset + step.right);
  }

  [[nodiscard]] int64_t filters() const { return size.batches * size.rows; }

  [[nodiscard]] int64_t position(int64_t group, int64_t m, int64_t n) const {
    const int64_t places = volume(window.output);
    return (n / places * filters() + group * size.rows + m) * places + n % places;
  }

  [[nodiscard]] Estimate finish(const Context& context, int64_t position, const Sum& sum) const {
    const int64_t places = volume(window.output);
    const int64_t plane = position / places;
    const double bias = bias_of(context, plane % filters());
    Estimate estimate = starting_at(sum, bias).estimate(context.arithmetic);
    if (context.arithmetic.transform.spread != Spread::kNone) {
      allow_for_neighbours(context, plane, window_index(position % places, window.output),
                           estimate);
    }
    return with_bias(context, estimate, bias);
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const int64_t places = volume(window.output);
    const int64_t filter = position / places % filters();
    const int64_t image = position / places / filters();
    const int64_t start = row(context, filter / size.rows, filter % size.rows);
    const Cursor cursor = column(context, filter / size.rows, image * places + position % places);
    bool padding_meets_nonfinite = false;
    const auto term = [&](int64_t channel, const WindowDims& tap) {
      const Step at = step(context, channel, tap);
      const double weight = factor(context, context.input(1), start + at.left);
      const int64_t offset = locate(cursor, at);
      if (offset >= 0) return weight * factor(context, context.input(0), offset);
      padding_meets_nonfinite |= !is_finite(weight);
      return 0.0;
    };
    Sum sum = sum_of(context.arithmetic, [&](const auto& visit) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        for_each_index({}, window.kernel,
                       [&](const WindowDims& tap) { visit(term(channel, tap)); });
      }
    });
    if (context.arithmetic.thorough) {  // Channels-last kernels add in the other order.
      sum.peak = math::max(sum.peak, peak_of([&](const auto& visit) {
                             for_each_index({}, window.kernel, [&](const WindowDims& tap) {
                               for (int64_t channel = 0; channel < channels; ++channel)
                                 visit(term(channel, tap));
                             });
                           }));
    }
    Estimate estimate = finish(context, position, sum);
    const auto sum_of_tap = [&](int64_t i) {
      const WindowDims tap = window_index(i, window.kernel);
      Sum piece;
      for (int64_t channel = 0; channel < channels; ++channel) piece.add(term(channel, tap));
      return piece;
    };
    const auto pixel_of_tap = [&](int64_t i) {
      const WindowDims dense{window.input[1] * window.input[2], window.input[2], 1};
      return locate({0, cursor.origin}, step(context, 0, window_index(i, window.kernel)), dense);
    };
    if (transposed) {
      constexpr int64_t kLongestRun = 256;  // cuDNN's is 128 on an H100.
      allow_for_stored_pieces(context, position, volume(window.kernel), sum_of_tap, pixel_of_tap,
                              kLongestRun, bias_of(context, filter), estimate);
    }
    // A library may skip the padding, or multiply its zeros.
    if (padding_meets_nonfinite) estimate.exemption = Exemption::kNonfinite;
    return estimate;
  }

  // For Winograd and FFT, the stages find for each cell of outputs the sum over channels of the
  // filter's squared norm times the largest squared input that could share a tile with the cell.

  [[nodiscard]] int64_t table_rows(const Context& context, int stage) const {
    if (context.arithmetic.transform.spread == Spread::kNone) return 0;
    if (stage == kFilterEnergy) return filters() * channels;
    const int64_t planes = stage == kEnergy ? filters() : size.batches * channels;
    return context.input(0).shape[0] * planes * volume(cells(context).counts());
  }

  [[nodiscard]] Row table_row(const Context& context, int stage, int64_t index) const {
    if (stage == kFilterEnergy) return {filter_energy(context, index / channels, index % channels)};
    if (stage == kInputEnergy) {
      return cells(context).inputs_around(context.input(0), index, transposed);
    }
    const int64_t count = volume(cells(context).counts());
    const int64_t plane = index / count;
    const int64_t filter = plane % filters();
    const int64_t first = (plane / filters() * size.batches + filter / size.rows) * channels;
    double energy = 0;
    double of_finite_inputs = 0;
    for (int64_t channel = 0; channel < channels; ++channel) {
      const double weights = context.table(kFilterEnergy, filter * channels + channel, 0);
      const int64_t cell = (first + channel) * count + index % count;
      energy += weights * context.table(kInputEnergy, cell, 0);
      of_finite_inputs += weights * context.table(kInputEnergy, cell, 2);
    }
    return {energy, of_finite_inputs};
  }

 private:
  static double bias_of(const Context& context, int64_t filter) {
    return context.has(2) ? context.value(2, filter) : 0;
  }

  [[nodiscard]] Cells cells(const Context& context) const { return {window, context.arithmetic}; }

  [[nodiscard]] double filter_energy(const Context& context, int64_t filter,
                                     int64_t channel) const {
    const int64_t start = row(context, filter / size.rows, filter % size.rows);
    double energy = 0;
    for_each_index({}, window.kernel, [&](const WindowDims& tap) {
      energy += math::square(context.input(1).real(start + step(context, channel, tap).left));
    });
    return energy;
  }

  void allow_for_neighbours(const Context& context, int64_t plane, const WindowDims& place,
                            Estimate& estimate) const {
    const Cells all = cells(context);
    const WindowDims counts = all.counts();
    int64_t index = plane;
    for (int axis = 0; axis < kWindowAxes; ++axis) {
      index = index * counts[axis] + place[axis] / all.size(axis);
    }
    // Transforms of 13 points round about 60 times, which outweighs a short sum. They also have few
    // products, so the tail of their errors is twice as long as a normal one.
    constexpr int64_t kFewestTerms = 144;
    const bool tiles = context.arithmetic.transform.is_evident;
    const bool wide = tiles && window.kernel[1] > 3 && window.kernel[2] > 3;
    const int64_t terms = wide ? math::max(size.depth, kFewestTerms) : size.depth;
    const double energy = context.table(kEnergy, index, 0);
    all.allow(estimate, math::sqrt(energy), terms);
    // A NaN nearby may lie in another tile, and this element then has its usual errors.
    if (tiles && !is_finite(energy))
      all.allow(estimate, math::sqrt(context.table(kEnergy, index, 1)), terms);
  }
};

#ifndef __CUDA_ARCH__
namespace {

ConvGeometry read_geometry(Signature& signature) {
  signature.expect_inputs(2, 3);
  return read_convolution(signature, 0, signature.shape(1), signature.op() == "conv_transpose");
}

Plan plan(Signature& signature) {
  const ConvGeometry geometry = read_geometry(signature);
  const auto& [window, groups, transposed] = geometry;
  const Shape x = signature.shape(0);
  const Shape y = convolved_shape(x, signature.shape(1), geometry);
  const int64_t filters = y[1];
  if (signature.has_input(2) && signature.shape(2) != Shape{filters}) {
    signature.reject("the bias needs one value for each of the {} output channels", filters);
  }
  const int64_t channels = x[1] / groups;
  const ProductSize size{groups, filters / groups, element_count(windowed_shape(x[0], 1, window)),
                         channels * volume(window.kernel)};
  Plan result(Reference{size, window, spatial_strides(signature.input(0)), channels, transposed},
              signature.float_dtype(), y);
  set_possible_transforms(result, window);
  if (transposed || size.depth >= kShortestSplitSum) result.stepwise_outputs = {0};
  result.terms_per_channel = volume(window.kernel);
  return result;
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return {{.name = "conv", .plan = plan, .convolution = true},
          {.name = "conv_transpose", .plan = plan, .convolution = true}};
}
#endif

}  // namespace firstdiff::ops::conv

#ifndef __CUDA_ARCH__
firstdiff::ConvGeometry firstdiff::conv_geometry(const Call& call) {
  Signature signature(*call.layer, call.inputs);
  return ops::conv::read_geometry(signature);
}
#endif
