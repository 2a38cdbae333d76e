#include "kernels/shapes/matmul_rule.h"

namespace firstdiff {
namespace {

View as_matrices(Signature& signature, int i, const char* transpose) {
  View view = signature.input(i);
  if (view.rank == 0) signature.reject("a product needs vectors or matrices");
  if (signature.flag(transpose) && view.rank > 1) view = transposed_matrices(view);
  return view.rank == 1 ? with_axis_at(view, i) : view;
}

}  // namespace

MatrixFactors read_matrix_factors(Signature& signature) {
  const View a = as_matrices(signature, 0, "transpose_a");
  const View b = as_matrices(signature, 1, "transpose_b");
  if (a.shape[a.rank - 1] != b.shape[b.rank - 2]) {
    signature.reject("the inner dimensions differ: {} and {}", a.shape[a.rank - 1],
                     b.shape[b.rank - 2]);
  }
  Shape shape = signature.broadcast({a.shape.begin(), a.shape.begin() + a.rank - 2},
                                    {b.shape.begin(), b.shape.begin() + b.rank - 2});
  Shape matrices = shape;
  matrices.resize(shape.size() + 2);
  if (signature.rank(0) > 1) shape.push_back(a.shape[a.rank - 2]);
  if (signature.rank(1) > 1) shape.push_back(b.shape[b.rank - 1]);
  return {broadcast_to(a, matrices, 2), broadcast_to(b, matrices, 2), shape};
}

ProductSize product_size(const View& a, const View& b) {
  const int last = a.rank - 1;
  return {batches_of(a).count(), a.shape[last - 1], b.shape[last], a.shape[last]};
}

View batches_of(const View& matrices) {
  return {.rank = matrices.rank - 2, .shape = matrices.shape, .strides = matrices.strides};
}

View with_axis_at(View view, int axis) {
  if (view.rank == kViewRank) fail("a product's operands may have {} dimensions", kViewRank);
  return with_unit_axis(view, axis, 0);
}

View broadcast_to(View view, const Shape& shape, int kept) {
  while (view.rank < std::ssize(shape)) view = with_axis_at(view, 0);
  for (int axis = 0; axis < view.rank - kept; ++axis) {
    if (view.shape[axis] != shape[axis]) view.strides[axis] = 0;
    view.shape[axis] = shape[axis];
  }
  return view;
}

}  // namespace firstdiff
