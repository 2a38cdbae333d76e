// The gradients of maximum and average pooling.
#include "kernels/reference/pooling.h"
#include "kernels/shapes/op.h"
#ifndef __CUDA_ARCH__
#include "kernels/shapes/window_rule.h"
#endif

namespace firstdiff::ops::pool_gradient {

struct Reference {
  static constexpr const char* kModule = "pool_gradient";
  static constexpr int kStages = 1;

  PoolGeometry pool;

  [[nodiscard]] int64_t table_rows(const Context& context, int /*stage*/) const {
    return pool.average ? 0 : context.input(0).span(0, 2);
  }

  /// Whether an index of the plane lies outside its window. A kernel that scatters follows it and
  /// one that gathers never sees it, so nothing in that plane is certain.
  [[nodiscard]] Row table_row(const Context& context, int /*stage*/, int64_t plane) const {
    const Window& window = pool.window;
    const int64_t first = pool.first_index(plane);
    bool stray = false;
    for_each_index({}, window.output, [&](const WindowDims& place) {
      const int64_t index = index_at(context, plane, place);
      stray = stray || index < first || index - first >= volume(window.input) ||
              !pool.covers(place, window_index(index - first, window.input));
    });
    return {stray ? 1.0 : 0.0};
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Arithmetic& arithmetic = context.arithmetic;
    const Operand& dy = context.input(0);
    const int64_t plane = position / volume(pool.window.input);
    const int64_t inside = position % volume(pool.window.input);
    const int64_t base = plane_offset(dy, plane);
    const Sum sum = sum_of(arithmetic, [&](const auto& visit) {
      pool.for_each_window(window_index(inside, pool.window.input), [&](const WindowDims& place) {
        const int64_t offset = base + dot(place, spatial_strides(dy));
        if (pool.average) {
          visit(dy.real(offset) / static_cast<double>(pool.count(place)));
        } else if (index_at(context, plane, place) == pool.first_index(plane) + inside) {
          visit(dy.real(offset));
        }
      });
    });
    Estimate estimate = sum.estimate(arithmetic);
    if (sum.terms <= (pool.average ? 0 : 1)) {
      estimate.slack = arithmetic.underflow();  // A copy, but atomic additions flush subnormals.
    } else if (arithmetic.operand_roundoff > 0) {
      // A kernel that scatters keeps the running sum in the output, and so in its dtype.
      const auto terms = static_cast<double>(sum.terms);
      estimate.slack += math::sqrt(terms) * arithmetic.result.spacing(sum.scale()) / 2 +
                        terms * arithmetic.result.spacing(0) / 2;
    }
    if (!pool.average && context.table(0, plane, 0) != 0) estimate.exemption = Exemption::kInvalid;
    return estimate;
  }

 private:
  static int64_t index_at(const Context& context, int64_t plane, const WindowDims& place) {
    const Operand& indices = context.input(2);
    return indices.integer(plane_offset(indices, plane) + dot(place, spatial_strides(indices)));
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature) {
  const int operands = signature.op().ends_with("max_pool_backward") ? 3 : 2;
  signature.expect_inputs(operands, operands);
  const PoolGeometry pool = read_pooling(signature, 1);
  const Shape x = signature.shape(1);
  const Shape y = windowed_shape(x[0], x[1], pool.window);
  expect_gradient(signature, y);
  const TensorType indices{DType::kInt64, y};
  if (!pool.average && type_of(signature.input(2)) != indices) {
    signature.reject("the indices must be {}", type_text(indices));
  }
  Plan result(Reference{pool}, signature.float_dtype(0, 2), x);
  result.narrow_sums = true;
  result.stepwise_outputs = {0};
  return result;
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return {{"max_pool_backward", plan},
          {"avg_pool_backward", plan},
          {"adaptive_max_pool_backward", plan},
          {"adaptive_avg_pool_backward", plan}};
}
#endif

}  // namespace firstdiff::ops::pool_gradient
