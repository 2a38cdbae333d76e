// The weight gradient of a convolution.
#include "kernels/ops/stored_sum.h"
#include "kernels/ops/transforms.h"
#include "kernels/shapes/op.h"
#ifndef __CUDA_ARCH__
#include "kernels/shapes/conv_backward.h"
#include "kernels/shapes/conv_rule.h"
#include "kernels/shapes/window_rule.h"
#endif

namespace firstdiff::ops::conv_gradient {

/// As a product: a batch is a group, a row a channel of dy, a column a channel of x and a tap. The
/// sum runs over the images and the places in them.
struct Reference {
  static constexpr const char* kModule = "conv_gradient";
  static constexpr int kLeft = 0;
  static constexpr int kRight = 1;
  enum Stage { kInputs, kGradients, kScale, kStages };

  ProductSize size;
  Window window;
  WindowDims x_strides{};
  int64_t channels = 0;  ///< The channels of x in one group.

  [[nodiscard]] int64_t row(const Context& context, int64_t group, int64_t m) const {
    return (group * size.rows + m) * context.input(kLeft).strides[1];
  }

  [[nodiscard]] Cursor column(const Context& context, int64_t group, int64_t n) const {
    const int64_t taps = volume(window.kernel);
    Cursor cursor{(group * channels + n / taps) * context.input(kRight).strides[1],
                  window_index(n % taps, window.kernel)};
    for (int axis = 0; axis < kWindowAxes; ++axis) {
      cursor.origin[axis] = cursor.origin[axis] * window.dilations[axis] - window.pad_begin[axis];
    }
    return cursor;
  }

  [[nodiscard]] Step step(const Context& context, int64_t image, const WindowDims& place) const {
    const Operand& dy = context.input(kLeft);
    return {
        image * dy.strides[0] + dot(place, spatial_strides(dy)),
        image * context.input(kRight).strides[0],
        {place[0] * window.strides[0], place[1] * window.strides[1], place[2] * window.strides[2]}};
  }

  [[nodiscard]] Step step(const Context& context, int64_t k) const {
    const int64_t places = volume(window.output);
    return step(context, k / places, window_index(k % places, window.output));
  }

  [[nodiscard]] int64_t locate(const Cursor& cursor, const Step& step) const {
    const WindowDims& origin = cursor.origin;
    return offset_within(
        window.input, {origin[0] + step.tap[0], origin[1] + step.tap[1], origin[2] + step.tap[2]},
        x_strides, cursor.offset + step.right);
  }

  [[nodiscard]] int64_t position(int64_t group, int64_t m, int64_t n) const {
    return (group * size.rows + m) * size.columns + n;
  }

  [[nodiscard]] Estimate finish(const Context& context, int64_t position, const Sum& sum) const {
    Estimate estimate = sum.estimate(context.arithmetic);
    if (context.arithmetic.transform.spread != Spread::kNone) {
      const Cells cells{window, context.arithmetic};
      cells.allow(estimate, context.table(kScale, position / volume(window.kernel), 0),
                  images(context) * volume(cells.counts()));
    }
    return estimate;
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const int64_t filter = position / size.columns;
    const int64_t start = row(context, filter / size.rows, filter % size.rows);
    const Cursor cursor = column(context, filter / size.rows, position % size.columns);
    bool padding_meets_nonfinite = false;
    const auto term = [&](int64_t image, const WindowDims& place) {
      const Step at = step(context, image, place);
      const double gradient = factor(context, context.input(kLeft), start + at.left);
      const int64_t offset = locate(cursor, at);
      if (offset >= 0) return gradient * factor(context, context.input(kRight), offset);
      padding_meets_nonfinite |= !is_finite(gradient);
      return 0.0;
    };
    const Sum sum = sum_of(context.arithmetic, [&](const auto& visit) {
      for (int64_t image = 0; image < images(context); ++image) {
        for_each_index({}, window.output,
                       [&](const WindowDims& place) { visit(term(image, place)); });
      }
    });
    Estimate estimate = finish(context, position, sum);
    const auto sum_of_image = [&](int64_t image) {
      Sum piece;
      for_each_index({}, window.output, [&](const WindowDims& at) { piece.add(term(image, at)); });
      return piece;
    };
    allow_for_stored_pieces(
        context, position, images(context), sum_of_image, [](int64_t image) { return image; }, 1, 0,
        estimate);
    // A library may skip the padding, or multiply its zeros.
    if (padding_meets_nonfinite) estimate.exemption = Exemption::kNonfinite;
    return estimate;
  }

  // Winograd and FFT transform a cell of dy and the inputs around it, and add up the products of
  // all cells before they transform back. So the taps of one filter and channel share one scale.

  [[nodiscard]] int64_t table_rows(const Context& context, int stage) const {
    if (context.arithmetic.transform.spread == Spread::kNone) return 0;
    if (stage == kScale) return size.batches * size.rows * channels;
    return images(context) * size.batches * (stage == kInputs ? channels : size.rows) *
           volume(Cells{window, context.arithmetic}.counts());
  }

  [[nodiscard]] Row table_row(const Context& context, int stage, int64_t index) const {
    const Cells cells{window, context.arithmetic};
    if (stage == kInputs) return cells.inputs_around(context.input(kRight), index, false);
    if (stage == kGradients) return gradients_in(context.input(kLeft), cells, index);
    return {scale(context, index / channels, index % channels, volume(cells.counts()))};
  }

 private:
  static int64_t images(const Context& context) { return context.input(kLeft).shape[0]; }

  /// The squared norm and the sum of one cell.
  [[nodiscard]] Row gradients_in(const Operand& dy, const Cells& cells, int64_t index) const {
    const int64_t count = volume(cells.counts());
    WindowDims first = window_index(index % count, cells.counts());
    WindowDims end{};
    for (int axis = 0; axis < kWindowAxes; ++axis) {
      first[axis] *= cells.size(axis);
      end[axis] = math::min(first[axis] + cells.size(axis), window.output[axis]);
    }
    const int64_t base = plane_offset(dy, index / count);
    Sum sum;
    for_each_index(first, end, [&](const WindowDims& at) {
      sum.add(dy.real(base + dot(at, spatial_strides(dy))));
    });
    return {sum.squares, sum.total};
  }

  /// The size of a sum: a random walk plus the trend. A tap that meets only padding inherits it.
  [[nodiscard]] double scale(const Context& context, int64_t filter, int64_t channel,
                             int64_t cells) const {
    double energy = 0;
    double trend = 0;
    for (int64_t image = 0; image < images(context); ++image) {
      const int64_t dy = (image * size.batches * size.rows + filter) * cells;
      const int64_t x = ((image * size.batches + filter / size.rows) * channels + channel) * cells;
      for (int64_t i = 0; i < cells; ++i) {
        energy += context.table(kGradients, dy + i, 0) * context.table(kInputs, x + i, 0);
        trend += context.table(kGradients, dy + i, 1) * context.table(kInputs, x + i, 1);
      }
    }
    return math::sqrt(energy) + magnitude(trend);
  }
};

#ifndef __CUDA_ARCH__
namespace {

Shape weight_shape(Signature& signature) {
  signature.expect_inputs(2, 2);
  Shape w = signature.integers("kernel", spatial_axes(signature, 1), 1);
  if (signature.rank(0) != signature.rank(1)) signature.reject("dy needs as many dimensions as x");
  const int64_t groups = signature.integers("groups", 1, 1, 1).front();
  w.insert(w.begin(), {signature.shape(0)[1], signature.shape(1)[1] / groups});
  return w;
}

Plan plan_weight_gradient(Signature& signature) {
  const Shape w = weight_shape(signature);
  const auto [window, groups, transposed] = read_with_gradient(signature, w, false);
  const ProductSize size{groups, w[0] / groups, element_count(Shape(w.begin() + 1, w.end())),
                         element_count(windowed_shape(signature.shape(0)[0], 1, window))};
  Plan result(Reference{size, window, spatial_strides(signature.input(1)), w[1]},
              signature.float_dtype(), w);
  set_possible_transforms(result, window);
  result.narrow_sums = true;
  result.stepwise_outputs = {0};
  return result;
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return {{.name = "conv_weight_gradient", .plan = plan_weight_gradient, .convolution = true},
          {.name = "conv_backward", .plan = plan_conv_backward, .convolution = true}};
}
#endif

}  // namespace firstdiff::ops::conv_gradient

#ifndef __CUDA_ARCH__
firstdiff::ConvGeometry firstdiff::weight_gradient_geometry(const Call& call) {
  Signature signature(*call.layer, call.inputs);
  return read_convolution(signature, 1, ops::conv_gradient::weight_shape(signature), false);
}
#endif
