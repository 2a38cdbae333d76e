// Matrix products: alpha * a @ b + beta * c, with broadcast batch axes.
#include "kernels/shapes/op.h"
#ifndef __CUDA_ARCH__
#include "kernels/ops/out_dtype.h"
#include "kernels/shapes/geometry.h"
#include "kernels/shapes/matmul_rule.h"
#endif

namespace firstdiff::ops::matmul {

struct Reference {
  static constexpr const char* kModule = "matmul";
  static constexpr int kLeft = 0;
  static constexpr int kRight = 1;

  ProductSize size;
  View a_batches;  ///< The batch axes alone, as shape and strides.
  View b_batches;
  int64_t a_row = 0;  ///< This and the next three are strides.
  int64_t a_depth = 0;
  int64_t b_depth = 0;
  int64_t b_column = 0;
  double alpha = 1;
  double beta = 1;

  [[nodiscard]] int64_t row(const Context& /*context*/, int64_t batch, int64_t m) const {
    return a_batches.offset_of(batch) + m * a_row;
  }
  [[nodiscard]] Cursor column(const Context& /*context*/, int64_t batch, int64_t n) const {
    return {b_batches.offset_of(batch) + n * b_column, {}};
  }
  [[nodiscard]] Step step(const Context& /*context*/, int64_t k) const {
    return {k * a_depth, k * b_depth, {}};
  }
  static int64_t locate(const Cursor& cursor, const Step& step) {
    return cursor.offset + step.right;
  }
  [[nodiscard]] int64_t position(int64_t batch, int64_t m, int64_t n) const {
    return (batch * size.rows + m) * size.columns + n;
  }

  [[nodiscard]] Estimate finish(const Context& context, int64_t position, const Sum& sum) const {
    // As in BLAS, c is not read if beta is 0.
    const double bias =
        context.has(2) && beta != 0 ? beta * context.broadcast(2, position).value : 0;
    const Sum whole = starting_at(sum, alpha == 0 ? 0 : bias / alpha);
    return with_bias(context, whole.estimate(context.arithmetic, alpha), bias);
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const int64_t batch = position / size.columns / size.rows;
    const int64_t left = row(context, batch, position / size.columns % size.rows);
    const int64_t right = column(context, batch, position % size.columns).offset;
    const Operand& a = context.input(0);
    const Operand& b = context.input(1);
    if (!is_float(a.dtype)) {
      uint64_t total = 0;
      for (int64_t k = 0; k < size.depth; ++k) {
        total += static_cast<uint64_t>(a.integer(left + k * a_depth)) *
                 static_cast<uint64_t>(b.integer(right + k * b_depth));
      }
      if (context.has(2)) total += static_cast<uint64_t>(context.broadcast(2, position).integer);
      return exact_integer(static_cast<int64_t>(total));
    }
    return finish(
        context, position, sum_of(context.arithmetic, [&](const auto& visit) {
          for (int64_t k = 0; k < size.depth; ++k) {
            visit(factor(context, a, left + k * a_depth) * factor(context, b, right + k * b_depth));
          }
        }));
  }
};

#ifndef __CUDA_ARCH__
namespace {

/// Gives a view of the output's shape the axes that vector operands leave out.
View with_vector_axes(const Signature& signature, View view) {
  if (signature.rank(1) == 1) view = with_axis_at(view, view.rank);
  return signature.rank(0) == 1 ? with_axis_at(view, view.rank - 1) : view;
}

DType result_dtype(Signature& signature) {
  const DType operands = signature.dtype(0, 2);
  if (operands == DType::kBool) signature.reject("it needs numbers");
  const DType result = out_dtype(signature, operands);
  if (result != operands && (result != DType::kFloat32 || !is_half(operands))) {
    signature.reject("out_dtype may be float32 for 16-bit operands, and nothing else");
  }
  return result;
}

/// Its `y` has the output's own rank, and no data.
MatmulGeometry read_geometry(Signature& signature) {
  signature.expect_inputs(2, 3);
  const auto [a, b, shape] = read_matrix_factors(signature);
  MatmulGeometry geometry{.a = a,
                          .b = b,
                          .y = contiguous_view(nullptr, {result_dtype(signature), shape}),
                          .alpha = signature.real("alpha", 1),
                          .beta = signature.real("beta", 1)};
  if (!is_float(a.dtype) && (geometry.alpha != 1 || geometry.beta != 1)) {
    signature.reject("alpha and beta must be 1 for integers");
  }
  if (signature.has_input(2)) {
    if (signature.broadcast(signature.shape(2), shape) != shape ||
        signature.input(2).dtype != geometry.y.dtype) {
      signature.reject("c must broadcast to the result, {}", type_text(type_of(geometry.y)));
    }
    geometry.c = with_vector_axes(signature, broadcast_to(signature.input(2), shape, 0));
  }
  return geometry;
}

Plan plan(Signature& signature) {
  const auto [a, b, c, y, alpha, beta] = read_geometry(signature);
  const int last = a.rank - 1;
  const ProductSize size = product_size(a, b);
  Plan result(Reference{size, batches_of(a), batches_of(b), a.strides[last - 1], a.strides[last],
                        b.strides[last - 1], b.strides[last], alpha, beta},
              y.dtype, shape_of(y));
  // A kernel may also store beta * c before it adds to that.
  if (size.depth >= kShortestSplitSum || (beta != 0 && beta != 1)) result.stepwise_outputs = {0};
  return result;
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"matmul", plan}, {"gemm", plan}}; }
#endif

}  // namespace firstdiff::ops::matmul

#ifndef __CUDA_ARCH__
firstdiff::MatmulGeometry firstdiff::matmul_geometry(const Call& call) {
  Signature signature(*call.layer, call.inputs);
  MatmulGeometry geometry = ops::matmul::read_geometry(signature);
  geometry.y = ops::matmul::with_vector_axes(signature, call.outputs.at(0));
  return geometry;
}
#endif
