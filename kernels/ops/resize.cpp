// Resampling by nearest neighbour, linear or cubic interpolation.
#include "kernels/shapes/op.h"

namespace firstdiff::ops::resize {

enum class Mode { kNearest, kLinear, kCubic };
enum class Coordinates {
  kHalfPixel,
  kSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kCrop
};
enum class Nearest { kPreferFloor, kPreferCeil, kFloor, kCeil };

using Reals = std::array<double, kViewRank>;

/// Calls visit(index) for each index with first <= index <= last on every axis.
template <class Visit>
void for_each_between(int rank, const Dims& first, const Dims& last, const Visit& visit) {
  Dims index = first;
  for (int axis = 0; axis >= 0;) {
    visit(index);
    for (axis = rank - 1; axis >= 0 && ++index[axis] > last[axis]; --axis)
      index[axis] = first[axis];
  }
}

struct Reference {
  static constexpr const char* kModule = "resize";

  Reals scales{};
  Mode mode = Mode::kNearest;
  Coordinates coordinates = Coordinates::kHalfPixel;
  Nearest nearest = Nearest::kPreferFloor;
  double cubic_a = 0;
  bool exclude_outside = false;
  bool antialias = false;
  Reals starts{};  ///< kCrop: the region, where 0 is an axis's first element and 1 its last.
  Reals ends{};
  double outside = 0;  ///< kCrop: the value beyond the input.

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Dims index = context.result().index_of(position);
    Reals at{};
    for (int axis = 0; axis < context.result().rank; ++axis) {
      at[axis] = source(context, axis, index[axis]);
    }
    if (coordinates == Coordinates::kCrop && is_outside(context, position, at)) {
      return {outside, 0, to_integer(outside)};
    }
    return mode == Mode::kNearest ? pick(context, position, at) : interpolate(context, at);
  }

 private:
  /// Whether each output along the axis lies on the input with the same index.
  [[nodiscard]] bool is_unchanged(int axis) const {
    return scales[axis] == 1 &&
           (coordinates != Coordinates::kCrop || (starts[axis] == 0 && ends[axis] == 1));
  }

  /// A coordinate on the input's edge may fall on either side.
  [[nodiscard]] bool is_outside(const Context& context, int64_t position, const Reals& at) const {
    bool exactly = false;
    bool possibly = false;
    for (int axis = 0; axis < context.result().rank; ++axis) {
      const auto last = static_cast<double>(context.input(0).shape[axis] - 1);
      const double beyond = math::max(-at[axis], at[axis] - last);
      const double doubt = uncertainty(context, axis, at[axis]);
      if (beyond > doubt) return true;
      exactly |= beyond > 0;
      possibly |= beyond > -doubt;
    }
    if (!context.judging || !possibly) return exactly;
    const Estimate found = context.under_test(position);
    const DType dtype = context.result().dtype;
    if (!is_float(dtype)) return found.integer == to_integer(outside);
    return is_nan(outside) ? is_nan(found.value)
                           : found.value == round_to(format_of(dtype), outside);
  }

  [[nodiscard]] double source(const Context& context, int axis, int64_t index) const {
    const auto in = static_cast<double>(context.input(0).shape[axis]);
    const auto out = static_cast<double>(context.result().shape[axis]);
    const auto at = static_cast<double>(index);
    const double centred = (at + 0.5) / scales[axis] - 0.5;
    switch (coordinates) {
      case Coordinates::kSymmetric: return centred + in / 2 * (1 - out / (in * scales[axis]));
      case Coordinates::kPytorchHalfPixel: return out > 1 ? centred : 0;
      case Coordinates::kAlignCorners: return out > 1 ? at * (in - 1) / (out - 1) : 0;
      case Coordinates::kAsymmetric: return at / scales[axis];
      case Coordinates::kCrop:
        if (out == 1) return (starts[axis] + ends[axis]) / 2 * (in - 1);
        return (starts[axis] * (out - 1 - at) + ends[axis] * at) * (in - 1) / (out - 1);
      default: return centred;
    }
  }

  /// How far a library's float32 coordinate may be from the exact one.
  [[nodiscard]] double uncertainty(const Context& context, int axis, double coordinate) const {
    constexpr double kRoundoff = 0x1p-24;
    if (coordinates == Coordinates::kCrop && !is_unchanged(axis)) {
      // The region's start takes one rounding, the way from there four, and their sum one.
      const double start = starts[axis] * static_cast<double>(context.input(0).shape[axis] - 1);
      return 5 * kRoundoff * (magnitude(start) + magnitude(coordinate - start));
    }
    const bool exact = scales[axis] == power_of_two(exponent_of(scales[axis])) &&
                       (coordinates != Coordinates::kAlignCorners || scales[axis] == 1);
    return exact ? 0 : 4 * kRoundoff * (magnitude(coordinate) + 1);
  }

  [[nodiscard]] int64_t rounded(double at, int64_t size) const {
    double result = nearest == Nearest::kFloor ? math::floor(at) : math::ceil(at);
    if (nearest == Nearest::kPreferFloor) result = math::ceil(at - 0.5);
    if (nearest == Nearest::kPreferCeil) result = math::floor(at + 0.5);
    return math::clamp<int64_t>(to_integer(result), 0, size - 1);
  }

  /// A coordinate on the border between two elements may fall on either.
  [[nodiscard]] Estimate pick(const Context& context, int64_t position, const Reals& at) const {
    const Operand& x = context.input(0);
    Dims index{};
    Dims first{};
    Dims last{};
    for (int axis = 0; axis < x.rank; ++axis) {
      index[axis] = rounded(at[axis], x.shape[axis]);
      first[axis] = rounded(at[axis] - uncertainty(context, axis, at[axis]), x.shape[axis]);
      last[axis] = rounded(at[axis] + uncertainty(context, axis, at[axis]), x.shape[axis]);
    }
    Estimate result = copy_of(x, x.at(index));
    if (!context.judging) return result;
    const double chosen = context.under_test(position).value;
    for_each_between(x.rank, first, last, [&](const Dims& other) {
      const Estimate value = copy_of(x, x.at(other));
      if (value.value == chosen || (is_nan(value.value) && is_nan(chosen))) result = value;
    });
    return result;
  }

  [[nodiscard]] double weight(double distance) const {
    const double d = magnitude(distance);
    if (mode == Mode::kLinear) return math::max(1 - d, 0.0);
    if (d <= 1) return ((cubic_a + 2) * d - (cubic_a + 3)) * d * d + 1;
    return d < 2 ? cubic_a * (((d - 5) * d + 8) * d - 4) : 0;
  }

  [[nodiscard]] Estimate interpolate(const Context& context, const Reals& at) const {
    const Operand& x = context.input(0);
    Dims first{};
    Dims last{};
    Reals rate{};
    double coordinate_error = 0;
    for (int axis = 0; axis < x.rank; ++axis) {
      rate[axis] = antialias ? math::min(scales[axis], 1.0) : 1;
      const double reach = is_unchanged(axis) ? 0 : (mode == Mode::kLinear ? 1 : 2) / rate[axis];
      first[axis] = to_integer(math::ceil(at[axis] - reach - 1e-3));
      last[axis] = to_integer(math::floor(at[axis] + reach + 1e-3));
      coordinate_error += uncertainty(context, axis, at[axis]);
    }
    Sum sum;
    double weights = 0;
    double largest = 0;
    for_each_between(x.rank, first, last, [&](const Dims& tap) {
      Dims inside{};
      double product = 1;
      for (int axis = 0; axis < x.rank; ++axis) {
        inside[axis] = math::clamp<int64_t>(tap[axis], 0, x.shape[axis] - 1);
        product *= weight((static_cast<double>(tap[axis]) - at[axis]) * rate[axis]);
        if (exclude_outside && inside[axis] != tap[axis]) product = 0;
      }
      const double value = x.real(x.at(inside));
      largest = is_nan(value) ? kInfinity : math::max(largest, magnitude(value));
      weights += product;
      if (product != 0) sum.add(product * value);
    });
    // A library may multiply a non-finite neighbour by a weight of zero.
    if (!is_finite(largest)) return unspecified({sum.total / weights});
    // The cubic's coefficients cancel, so its weights are accurate relative to 1. A coordinate that
    // is off moves the result by at most the slope, which is below 3 times the largest neighbour.
    const double steps =
        math::sqrt(static_cast<double>(sum.terms)) * (mode == Mode::kCubic ? 2 : 1);
    return {sum.total / weights, context.arithmetic.slack(steps * largest, 2 * largest) +
                                     3 * coordinate_error * largest};
  }
};

#ifndef __CUDA_ARCH__
namespace {

/// Returns the output's shape.
Shape read_scales(Signature& signature, Reals& scales) {
  const Shape input = signature.shape(0);
  if (!signature.has("sizes") && !signature.has("scales"))
    signature.reject("it needs 'sizes' or 'scales'");
  Shape shape = signature.has("sizes") ? signature.integers("sizes", input.size(), 0) : input;
  const auto given = signature.has("scales") ? signature.reals("scales") : std::vector<double>{};
  if (signature.has("scales") && given.size() != input.size()) {
    signature.reject("'scales' needs one number per axis");
  }
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const auto size = static_cast<double>(input[axis]);
    scales[axis] = given.empty() ? static_cast<double>(shape[axis]) / size : given[axis];
    // Scales are float32 in ONNX, and so is this product: 10 * 0.7 makes 7.
    if (!signature.has("sizes")) shape[axis] = to_integer(static_cast<float>(size * scales[axis]));
    const bool sensible = size > 0 && scales[axis] >= 0x1p-31 &&
                          magnitude(size * scales[axis] - static_cast<double>(shape[axis])) <= 1;
    if (shape[axis] != 0 && !sensible) {
      signature.reject("axis {} cannot be scaled by {} to {}", axis, scales[axis], shape[axis]);
    }
  }
  return shape;
}

void read_region(Signature& signature, Reference& reference) {
  const auto rank = static_cast<size_t>(signature.rank(0));
  const std::vector<double> roi = signature.reals("roi");
  if (roi.size() != 2 * rank) {
    signature.reject("'roi' has {} numbers, but needs {} starts and then as many ends", roi.size(),
                     rank);
  }
  for (const double bound : roi) {
    // Far beyond 1024, a float32 coordinate is too coarse to select an input element.
    if (!(magnitude(bound) <= 1024)) {
      signature.reject("'roi' holds {}, but is in fractions of an axis, up to 1024", bound);
    }
  }
  for (size_t axis = 0; axis < rank; ++axis) {
    reference.starts[axis] = roi[axis];
    reference.ends[axis] = roi[rank + axis];
  }
  reference.outside = signature.real("extrapolation_value", 0);
}

Plan plan(Signature& signature) {
  signature.expect_inputs(1, 1);
  Reference reference{
      .mode = signature.choice<Mode>("mode", {"nearest", "linear", "cubic"}),
      .coordinates = signature.choice<Coordinates>(
          "coordinates", {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                          "align_corners", "asymmetric", "tf_crop_and_resize"}),
      .nearest = signature.choice<Nearest>(
          "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      .cubic_a = signature.real("cubic_a", -0.75),
      .exclude_outside = signature.flag("exclude_outside"),
      .antialias = signature.flag("antialias")};
  const Shape shape = read_scales(signature, reference.scales);
  if (reference.coordinates == Coordinates::kCrop) read_region(signature, reference);
  return {reference, reference.mode == Mode::kNearest ? signature.dtype() : signature.float_dtype(),
          shape};
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"resize", plan}}; }
#endif

}  // namespace firstdiff::ops::resize
