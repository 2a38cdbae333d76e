// Convolution and transposed convolution.
#include "kernels/op.h"
#ifndef __CUDA_ARCH__
#include "kernels/ops/geometry.h"
#include "kernels/window_rule.h"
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
  int64_t channels = 0;  ///< Input channels of one group.
  bool transposed = false;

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
    return {
        channel * w.strides[transposed ? 0 : 1] + dot(tap, spatial_strides(w)),
        channel * context.input(0).strides[1],
        {tap[0] * window.dilations[0], tap[1] * window.dilations[1], tap[2] * window.dilations[2]}};
  }

  [[nodiscard]] Step step(const Context& context, int64_t k) const {
    const int64_t taps = volume(window.kernel);
    return step(context, k / taps, window_index(k % taps, window.kernel));
  }

  [[nodiscard]] int64_t locate(const Cursor& cursor, const Step& step) const {
    int64_t offset = cursor.offset + step.right;
#pragma GCC unroll 3
    for (int axis = 0; axis < kWindowAxes; ++axis) {
      int64_t at = cursor.origin[axis] + (transposed ? -step.tap[axis] : step.tap[axis]);
      if (transposed && window.strides[axis] > 1) {
        if (at % window.strides[axis] != 0) return -1;
        at /= window.strides[axis];
      }
      if (at < 0 || at >= window.input[axis]) return -1;
      offset += at * x_strides[axis];
    }
    return offset;
  }

  [[nodiscard]] int64_t filters() const { return size.batches * size.rows; }

  [[nodiscard]] int64_t position(int64_t group, int64_t m, int64_t n) const {
    const int64_t places = volume(window.output);
    return (n / places * filters() + group * size.rows + m) * places + n % places;
  }

  [[nodiscard]] Estimate finish(const Context& context, int64_t position, const Sum& sum) const {
    const int64_t places = volume(window.output);
    const int64_t plane = position / places;
    const double bias = context.has(2) ? bias_of(context, plane % filters()) : 0;
    Estimate estimate = starting_at(sum, bias).estimate(context.arithmetic);
    if (context.arithmetic.spread != Spread::kNone) {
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
    // A library may skip the padding, or multiply its zeros.
    if (padding_meets_nonfinite) estimate.leeway = Leeway::kNonfinite;
    return estimate;
  }

  // Winograd and FFT mix the inputs of a tile, so an element inherits errors from its neighbours.
  // The stages find, for each cell of outputs, the sum over channels of the filter's squared norm
  // times the largest squared input that could share a tile with the cell.

  [[nodiscard]] int64_t table_rows(const Context& context, int stage) const {
    if (context.arithmetic.spread == Spread::kNone) return 0;
    if (stage == kFilterEnergy) return filters() * channels;
    const int64_t planes = stage == kEnergy ? filters() : size.batches * channels;
    return context.input(0).shape[0] * planes * volume(cells(context));
  }

  [[nodiscard]] Row table_row(const Context& context, int stage, int64_t index) const {
    if (stage == kFilterEnergy) return {filter_energy(context, index / channels, index % channels)};
    const int64_t count = volume(cells(context));
    const int64_t plane = index / count;
    if (stage == kInputEnergy) {
      return {input_energy(context, plane, window_index(index % count, cells(context)))};
    }
    const int64_t filter = plane % filters();
    const int64_t first = (plane / filters() * size.batches + filter / size.rows) * channels;
    double energy = 0;
    for (int64_t channel = 0; channel < channels; ++channel) {
      energy += context.table(kFilterEnergy, filter * channels + channel, 0) *
                context.table(kInputEnergy, (first + channel) * count + index % count, 0);
    }
    return {energy};
  }

 private:
  static double bias_of(const Context& context, int64_t filter) {
    return context.input(2).real(context.input(2).at(filter));
  }

  [[nodiscard]] int64_t cell_size(const Context& context, int axis) const {
    return context.arithmetic.spread == Spread::kTile ? 4
                                                      : math::max<int64_t>(window.output[axis], 1);
  }

  [[nodiscard]] WindowDims cells(const Context& context) const {
    WindowDims counts{};
    for (int axis = 0; axis < kWindowAxes; ++axis) {
      counts[axis] = math::divide_up(window.output[axis], cell_size(context, axis));
    }
    return counts;
  }

  [[nodiscard]] double filter_energy(const Context& context, int64_t filter,
                                     int64_t channel) const {
    const int64_t start = row(context, filter / size.rows, filter % size.rows);
    double energy = 0;
    for_each_index({}, window.kernel, [&](const WindowDims& tap) {
      energy += math::square(context.input(1).real(start + step(context, channel, tap).left));
    });
    return energy;
  }

  [[nodiscard]] double input_energy(const Context& context, int64_t plane,
                                    const WindowDims& cell) const {
    WindowDims first{};
    WindowDims end = window.input;
    for (int axis = 0; axis < kWindowAxes && context.arithmetic.spread == Spread::kTile; ++axis) {
      // Winograd has stride 1. Its largest tiles have 6 outputs for 3 taps, and 9 for 5.
      const int64_t span = window.kernel[axis] - 1;
      const int64_t reach = span == 0 ? 0 : span * 3 / 2 + 2;
      const int64_t start = cell[axis] * cell_size(context, axis) +
                            (transposed ? window.pad_begin[axis] - span : -window.pad_begin[axis]);
      first[axis] = math::max<int64_t>(start - reach, 0);
      end[axis] = math::min(start + cell_size(context, axis) + span + reach, end[axis]);
    }
    const Operand& x = context.input(0);
    const int64_t base = plane / x.shape[1] * x.strides[0] + plane % x.shape[1] * x.strides[1];
    double largest = 0;
    for_each_index(first, end, [&](const WindowDims& at) {
      const double value = x.real(base + dot(at, x_strides));
      largest = is_nan(value) ? kInfinity : math::max(largest, value * value);
    });
    return largest;
  }

  void allow_for_neighbours(const Context& context, int64_t plane, const WindowDims& place,
                            Estimate& estimate) const {
    const WindowDims counts = cells(context);
    int64_t index = plane;
    for (int axis = 0; axis < kWindowAxes; ++axis) {
      index = index * counts[axis] + place[axis] / cell_size(context, axis);
    }
    const double scale = math::sqrt(context.table(kEnergy, index, 0));
    if (!is_finite(scale)) {
      estimate.leeway = context.arithmetic.spread_is_guess ? Leeway::kDoubtful : Leeway::kNonfinite;
      return;
    }
    // The transforms add a few roundings to those of the sum over channels.
    const double steps = math::sqrt(static_cast<double>(size.depth)) + 4;
    const double narrowed = 5 * context.arithmetic.transform_roundoff * scale;
    estimate.slack +=
        amplification(context) * (context.arithmetic.slack(steps * scale, 0) + narrowed);
  }

  /// How much larger the transformed values are than the result. FFT is unitary; Winograd's
  /// transforms are not, and worsen quickly with the tile: cuDNN's has 6 points for 3 taps, and 13
  /// for 5, whose first and last outputs are sums of far larger numbers.
  [[nodiscard]] double amplification(const Context& context) const {
    if (context.arithmetic.spread == Spread::kPlane) return 0.5;
    double product = 1;
    for (const int64_t taps : window.kernel) product *= taps == 1 ? 1 : taps <= 3 ? 2.25 : 48;
    return product;
  }
};

#ifndef __CUDA_ARCH__
namespace {

void grow(Signature& signature, Window& window) {
  const WindowDims extra =
      window_dims(signature.integers("output_padding", static_cast<size_t>(window.axes), 0, 0), 0);
  for (int axis = 0; axis < kWindowAxes; ++axis) {
    window.output[axis] = element_count(Shape{window.input[axis], window.strides[axis]}) -
                          window.strides[axis] +
                          (window.kernel[axis] - 1) * window.dilations[axis] + 1 + extra[axis] -
                          window.pad_begin[axis] - window.pad_end[axis];
    if (window.output[axis] < 1) signature.reject("the padding leaves no output");
  }
}

ConvGeometry read_geometry(Signature& signature) {
  signature.expect_inputs(2, 3);
  const Shape x = signature.shape(0);
  const Shape w = signature.shape(1);
  if (w.size() != spatial_axes(signature) + 2) {
    signature.reject("the weight needs as many dimensions as the input");
  }
  const bool transposed = signature.op() == "conv_transpose";
  const int64_t groups = signature.integers("groups", 1, 1, 1).front();
  if (x[1] % groups != 0 || w[0] % groups != 0) {
    signature.reject("{} groups do not divide the channels", groups);
  }
  if (transposed ? w[0] != x[1] : w[1] != x[1] / groups) {
    signature.reject("the input has {} channels, but the weight is for {}", x[1],
                     transposed ? w[0] : element_count(Shape{w[1], groups}));
  }
  Window window = read_window(signature, {w.begin() + 2, w.end()}, transposed);
  if (transposed) {
    grow(signature, window);
  } else {
    slide(signature, window, false);
  }
  return {window, groups, transposed};
}

Plan plan(Signature& signature) {
  const auto [window, groups, transposed] = read_geometry(signature);
  const Shape x = signature.shape(0);
  const Shape w = signature.shape(1);
  const int64_t filters = transposed ? element_count(Shape{w[1], groups}) : w[0];
  if (signature.has_input(2) && signature.shape(2) != Shape{filters}) {
    signature.reject("the bias needs one value for each of the {} output channels", filters);
  }
  const int64_t channels = x[1] / groups;
  const ProductSize size{groups, filters / groups, element_count(windowed_shape(x[0], 1, window)),
                         channels * volume(window.kernel)};
  Plan result(Reference{size, window, spatial_strides(signature.input(0)), channels, transposed},
              signature.float_dtype(), windowed_shape(x[0], filters, window));
  constexpr WindowDims kOnes{1, 1, 1};
  result.fft_possible = window.dilations == kOnes;
  result.winograd_possible = result.fft_possible && window.strides == kOnes &&
                             window.kernel != kOnes && window.kernel[0] <= 5 &&
                             window.kernel[1] <= 5 && window.kernel[2] <= 5;
  return result;
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"conv", plan}, {"conv_transpose", plan}}; }
#endif

}  // namespace firstdiff::ops::conv

#ifndef __CUDA_ARCH__
firstdiff::ConvGeometry firstdiff::conv_geometry(const Call& call) {
  Signature signature(*call.layer, call.inputs);
  return ops::conv::read_geometry(signature);
}
#endif
