// Matrix products of 8-bit codes.
#include "kernels/ops/integer_product.h"
#ifndef __CUDA_ARCH__
#include "kernels/shapes/matmul_rule.h"
#endif

namespace firstdiff::ops::integer_matmul {

using namespace integer_product;

/// Where an operand has its value for each row of a, or for each column of b.
struct Lines {
  View batches;
  int64_t stride = 0;

  [[nodiscard]] int64_t at(int64_t batch, int64_t line) const {
    return batches.offset_of(batch) + line * stride;
  }
};

struct Factors {
  const Operand& codes;
  int64_t offset;
  int64_t stride;
  double zero;

  double next() {
    offset += stride;
    return byte_code(codes, offset - stride) - zero;
  }
};

struct Reference {
  static constexpr const char* kModule = "integer_matmul";

  ProductSize size;
  std::array<Lines, kBScale + 1> lines;  ///< By input. The bias has none.
  std::array<int64_t, 2> depth_strides{};
  double alpha = 1;

  [[nodiscard]] Factors left_factors(const Context& context, int64_t batch, int64_t m,
                                     int64_t k) const {
    return {context.input(kA), lines[kA].at(batch, m) + k * depth_strides[kA], depth_strides[kA],
            parameter(context, kAZero, batch, m)};
  }
  [[nodiscard]] Factors right_factors(const Context& context, int64_t batch, int64_t n,
                                      int64_t k) const {
    return {context.input(kB), lines[kB].at(batch, n) + k * depth_strides[kB], depth_strides[kB],
            parameter(context, kBZero, batch, n)};
  }
  [[nodiscard]] int64_t position(int64_t batch, int64_t m, int64_t n) const {
    return (batch * size.rows + m) * size.columns + n;
  }

  [[nodiscard]] Estimate finish(const Context& context, int64_t position, const Sum& sum) const {
    const int64_t batch = position / size.columns / size.rows;
    const double bias = context.has(kBias) ? context.broadcast(kBias, position).value : 0;
    return scaled(context, position, sum.total + bias,
                  alpha * parameter(context, kAScale, batch, position / size.columns % size.rows),
                  parameter(context, kBScale, batch, position % size.columns));
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const int64_t batch = position / size.columns / size.rows;
    const Factors a = left_factors(context, batch, position / size.columns % size.rows, 0);
    const Factors b = right_factors(context, batch, position % size.columns, 0);
    return finish(context, position, sum_of_products(context, a, b, size.depth));
  }

 private:
  [[nodiscard]] double parameter(const Context& context, Input input, int64_t batch,
                                 int64_t line) const {
    return context.has(input) ? context.input(input).real(lines[input].at(batch, line)) : 0;
  }
};

#ifndef __CUDA_ARCH__
namespace {

/// `axis` is that of the factor's rows or columns.
Lines read_lines(const Signature& signature, Input input, const View& factor, int axis) {
  if (!signature.has_input(input) || signature.input(input).count() == 1) return {};
  View view = signature.input(input);
  if (view.rank == 1) view = with_axis_at(view, axis == factor.rank - 1 ? 0 : 1);
  Shape shape = shape_of(factor);
  shape[axis == factor.rank - 1 ? axis - 1 : axis + 1] = 1;
  if (signature.broadcast(shape_of(view), shape) != shape)
    signature.reject("operand {} must broadcast to {}", static_cast<int>(input), shape_text(shape));
  view = broadcast_to(view, shape, 0);
  return {batches_of(view), view.strides[axis]};
}

Plan plan(Signature& signature) {
  const DType dtype = result_dtype(signature);
  const auto [a, b, shape] = read_matrix_factors(signature);
  if (signature.has_input(kBias) && signature.broadcast(signature.shape(kBias), shape) != shape)
    signature.reject("the bias must broadcast to the result, {}", shape_text(shape));
  const int last = a.rank - 1;
  Reference reference{.size = product_size(a, b),
                      .depth_strides = {a.strides[last], b.strides[last - 1]}};
  if (dtype != DType::kInt32) reference.alpha = signature.real("alpha", 1);
  reference.lines[kA] = {batches_of(a), a.strides[last - 1]};
  reference.lines[kB] = {batches_of(b), b.strides[last]};
  for (const Input input : {kAZero, kAScale})
    reference.lines[input] = read_lines(signature, input, a, last - 1);
  for (const Input input : {kBZero, kBScale})
    reference.lines[input] = read_lines(signature, input, b, last);
  return {reference, dtype, shape};
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"integer_matmul", plan}}; }
#endif

}  // namespace firstdiff::ops::integer_matmul
