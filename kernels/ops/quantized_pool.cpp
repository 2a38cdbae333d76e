// Average pooling from 8-bit codes to 8-bit codes.
#include "kernels/ops/quantization.h"
#include "kernels/reference/pooling.h"
#ifndef __CUDA_ARCH__
#include "kernels/shapes/window_rule.h"
#endif

namespace firstdiff::ops::quantized_pool {

struct Reference : QuantizedOperands {
  static constexpr const char* kModule = "quantized_pool";

  PoolGeometry pool;

  /// A kernel may add the real numbers in float32, and not the codes.
  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Operand& x = context.input(codes(0));
    const int64_t places = volume(pool.window.output);
    const WindowDims place = window_index(position % places, pool.window.output);
    const int64_t plane = plane_offset(x, position / places);
    // Codes repeat, so their roundings may add up, and integers get no second explanation.
    Arithmetic arithmetic = context.arithmetic;
    arithmetic.thorough = context.judging;
    const Sum sum = sum_of(arithmetic, [&](const auto& visit) {
      pool.for_each_input(place, [&](const WindowDims& at) {
        visit(real(context, 0, plane + dot(at, spatial_strides(x))));
      });
    });
    return code(context, position, sum.mean(arithmetic, pool.count(place)));
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature) {
  signature.expect_inputs(1, Reference::codes(1));
  const DType dtype = check_quantized_operands(signature, 1);
  const PoolGeometry pool = read_pooling(signature, Reference::codes(0));
  const Shape x = signature.shape(Reference::codes(0));
  return {Reference{{}, pool}, dtype, windowed_shape(x[0], x[1], pool.window)};
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return {{"quantized_avg_pool", plan}, {"quantized_global_avg_pool", plan}};
}
#endif

}  // namespace firstdiff::ops::quantized_pool
