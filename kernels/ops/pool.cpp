// Maximum and average pooling, over a window, an even share of the plane or all of it.
#include "kernels/reference/pooling.h"
#include "kernels/shapes/op.h"
#ifndef __CUDA_ARCH__
#include "kernels/shapes/geometry.h"
#include "kernels/shapes/window_rule.h"
#endif

namespace firstdiff::ops::pool {

struct Reference {
  static constexpr const char* kModule = "pool";

  PoolGeometry pool;
  bool column_major = false;  ///< Within a plane, indices count the first axis fastest.

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    if (pool.average) return mean(context, position);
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
  [[nodiscard]] WindowDims place_of(int64_t position) const {
    return window_index(position % volume(pool.window.output), pool.window.output);
  }

  /// Calls visit(offset, index) for the window's elements inside the input.
  template <class Visit>
  void for_each_tap(const Context& context, int64_t position, const Visit& visit) const {
    const Operand& x = context.input(0);
    const Window& window = pool.window;
    const int64_t plane = position / volume(window.output);
    const int64_t base = plane_offset(x, plane);
    const WindowDims strides = spatial_strides(x);
    const WindowDims& size = window.input;
    const WindowDims dense = column_major ? WindowDims{1, size[0], size[0] * size[1]}
                                          : WindowDims{size[1] * size[2], size[2], 1};
    pool.for_each_input(place_of(position), [&](const WindowDims& at) {
      visit(base + dot(at, strides), pool.first_index(plane) + dot(at, dense));
    });
  }

  [[nodiscard]] Estimate mean(const Context& context, int64_t position) const {
    const Sum sum = sum_of(context.arithmetic, [&](const auto& visit) {
      for_each_tap(context, position,
                   [&](int64_t offset, int64_t /*at*/) { visit(context.input(0).real(offset)); });
    });
    const int64_t count = pool.count(place_of(position));
    return unspecified(sum.mean(context.arithmetic, count), count == 0);
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature) {
  signature.expect_inputs(1, 1);
  const PoolGeometry pool = read_pooling(signature, 0);
  const Shape shape = windowed_shape(signature.shape(0)[0], signature.shape(0)[1], pool.window);
  const bool column_major = signature.op() == "max_pool" && signature.flag("column_major");
  Plan result(Reference{pool, column_major},
              pool.average ? signature.float_dtype() : signature.dtype(), shape);
  // A CPU sums 3-D windows in 16 bits, and a GPU stores 1 / count, which is tiny for large windows.
  constexpr int64_t kLargeWindow = 1024;
  const bool large = volume(pool.window.input) / kLargeWindow >= volume(pool.window.output);
  if (pool.average && (shape.size() == 5 || large)) result.stepwise_outputs = {0};
  if (!pool.average && !signature.op().starts_with("global") && signature.flag("indices")) {
    result.outputs.push_back({{DType::kInt64, shape}, Role::kIndex});
  }
  return result;
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return {{"max_pool", plan},        {"avg_pool", plan},          {"global_max_pool", plan},
          {"global_avg_pool", plan}, {"adaptive_max_pool", plan}, {"adaptive_avg_pool", plan}};
}
#endif

}  // namespace firstdiff::ops::pool

#ifndef __CUDA_ARCH__
firstdiff::PoolGeometry firstdiff::pool_geometry(const Call& call) {
  Signature signature(*call.layer, call.inputs);
  return read_pooling(signature, 0);
}
#endif
