// Maximum and average pooling, over a window or the whole plane.
#include "kernels/op.h"
#ifndef __CUDA_ARCH__
#include "kernels/ops/geometry.h"
#include "kernels/window_rule.h"
#endif

namespace firstdiff::ops::pool {

struct Reference {
  static constexpr const char* kModule = "pool";

  Window window;
  bool average = false;
  bool count_include_pad = false;

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    if (average) return mean(context, position);
    const Operand& x = context.input(0);
    const int64_t chosen =
        context.judging && context.output == 1 ? context.under_test(position).integer : -1;
    Estimate best{-kInfinity};
    int64_t best_at = -1;
    bool any_nan = false;
    for_each_tap(context, position, [&](int64_t offset, int64_t at) {
      const Estimate value = copy_of(x, offset);
      any_nan |= is_nan(value.value);
      const bool tie = at == chosen && value.value == best.value;
      if (best_at < 0 || is_less(x.dtype, best, value) || is_nan(value.value) || tie) {
        best = value;
        best_at = at;
      }
    });
    // cuDNN and ONNX Runtime start from the lowest finite value, which -infinity does not replace.
    const double lowest = -context.arithmetic.result.largest();
    if (context.judging && best.value == -kInfinity &&
        context.under_test(position).value == lowest) {
      best.value = lowest;
    }
    return unspecified(context.output == 0 ? best : exact_integer(best_at), any_nan || best_at < 0);
  }

 private:
  /// Calls visit(offset, row-major position) for the window's elements inside the input, and
  /// returns how many lie inside the padded input.
  template <class Visit>
  int64_t for_each_tap(const Context& context, int64_t position, const Visit& visit) const {
    const Operand& x = context.input(0);
    const int64_t plane = position / volume(window.output);
    const int64_t base = plane / x.shape[1] * x.strides[0] + plane % x.shape[1] * x.strides[1];
    WindowDims origin = window_index(position % volume(window.output), window.output);
    WindowDims first{};
    WindowDims end{};
    int64_t padded = 1;
    for (int axis = 0; axis < kWindowAxes; ++axis) {
      origin[axis] = origin[axis] * window.strides[axis] - window.pad_begin[axis];
      const auto taps_below = [&](int64_t limit) {
        const auto room = math::max<int64_t>(limit - origin[axis], 0);
        return math::min(math::divide_up(room, window.dilations[axis]), window.kernel[axis]);
      };
      first[axis] = taps_below(0);
      end[axis] = taps_below(window.input[axis]);
      padded *= taps_below(window.input[axis] + window.pad_end[axis]);
    }
    const WindowDims strides = spatial_strides(x);
    const WindowDims dense{window.input[1] * window.input[2], window.input[2], 1};
    for_each_index(first, end, [&](const WindowDims& tap) {
      const WindowDims at{origin[0] + tap[0] * window.dilations[0],
                          origin[1] + tap[1] * window.dilations[1],
                          origin[2] + tap[2] * window.dilations[2]};
      visit(base + dot(at, strides), plane * volume(window.input) + dot(at, dense));
    });
    return padded;
  }

  [[nodiscard]] Estimate mean(const Context& context, int64_t position) const {
    int64_t padded = 0;
    const Sum sum = sum_of(context.arithmetic, [&](const auto& visit) {
      padded = for_each_tap(context, position, [&](int64_t offset, int64_t /*at*/) {
        visit(context.input(0).real(offset));
      });
    });
    const int64_t count = count_include_pad ? padded : sum.terms;
    return unspecified(sum.mean(context.arithmetic, count), count == 0);
  }
};

#ifndef __CUDA_ARCH__
namespace {

PoolGeometry read_geometry(Signature& signature) {
  signature.expect_inputs(1, 1);
  const size_t axes = spatial_axes(signature);
  PoolGeometry geometry{.average = signature.op().ends_with("avg_pool")};
  if (signature.op().starts_with("global")) {
    const Shape x = signature.shape(0);
    const WindowDims plane = window_dims({x.begin() + 2, x.end()}, 1);
    geometry.window = {.axes = static_cast<int32_t>(axes), .input = plane, .kernel = plane};
  } else {
    geometry.window = read_window(signature, signature.integers("kernel", axes, 1));
    slide(signature, geometry.window, signature.flag("ceil_mode"));
    geometry.count_include_pad = geometry.average && signature.flag("count_include_pad");
  }
  return geometry;
}

Plan plan(Signature& signature) {
  const auto [window, average, count_include_pad] = read_geometry(signature);
  const Shape shape = windowed_shape(signature.shape(0)[0], signature.shape(0)[1], window);
  Plan result(Reference{window, average, count_include_pad},
              average ? signature.float_dtype() : signature.dtype(), shape);
  if (signature.op() == "max_pool" && signature.flag("indices")) {
    result.outputs.push_back({{DType::kInt64, shape}, Role::kIndex});
  }
  return result;
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return {
      {"max_pool", plan}, {"avg_pool", plan}, {"global_max_pool", plan}, {"global_avg_pool", plan}};
}
#endif

}  // namespace firstdiff::ops::pool

#ifndef __CUDA_ARCH__
firstdiff::PoolGeometry firstdiff::pool_geometry(const Call& call) {
  Signature signature(*call.layer, call.inputs);
  return ops::pool::read_geometry(signature);
}
#endif
