// matmul and gemm: bringing a case into the form that cuBLAS can state.
#include <algorithm>

#include "kernels/cuda/backend/library_ops.h"
#include "kernels/cuda/calls/cublas_product.h"
#include "kernels/shapes/geometry.h"

namespace firstdiff::cuda {
namespace {

constexpr int64_t kMaxProductBatch = 65535;  // The limit of the grid axis for the batch.

bool lies_by_rows(const View& view) {
  const int row = view.rank - 2;
  const int column = view.rank - 1;
  return (view.shape[column] == 1 || view.strides[column] == 1) &&
         (view.shape[row] == 1 ||
          (view.strides[row] >= view.shape[column] && view.strides[row] <= kIntLimit));
}

bool lies_as_matrices(const View& view) {
  return lies_by_rows(view) || lies_by_rows(transposed_matrices(view));
}

/// The first matrix of the view.
Matrices as_matrices(const View& given) {
  const bool transposed = !lies_by_rows(given);
  const View view = transposed ? transposed_matrices(given) : given;
  const int64_t rows = view.shape[view.rank - 2];
  const int64_t columns = view.shape[view.rank - 1];
  const int64_t row_stride = rows == 1 ? columns : view.strides[view.rank - 2];
  return {view.data, view.dtype, rows, columns, row_stride, 0, transposed};
}

/// A matrix that the batch repeats is copied once.
View matrix_operand(LibraryAttempt& attempt, const View& view, const char* name) {
  View distinct = view;
  for (int axis = 0; axis < view.rank - 2; ++axis) {
    if (view.strides[axis] == 0) distinct.shape[axis] = 1;
  }
  View result = attempt.input(distinct, lies_as_matrices(view), Layout::kRowMajor, name);
  for (int axis = 0; axis < view.rank - 2; ++axis) {
    if (view.strides[axis] == 0) result.strides[axis] = 0;
  }
  result.shape = view.shape;
  return result;
}

/// Whether c is one packed and aligned row that every row of the output shares.
bool is_bias(const View& c) {
  for (int axis = 0; axis < c.rank - 1; ++axis) {
    if (c.shape[axis] > 1 && c.strides[axis] != 0) return false;
  }
  return (c.shape[c.rank - 1] == 1 || c.strides[c.rank - 1] == 1) && alignment_of(c.data) >= 16;
}

/// Decides how c is added, and leaves in `views.c` what the library is to read as C.
void place_addend(LibraryAttempt& attempt, MatmulGeometry& views, bool with_lt,
                  MatrixProduct& product) {
  const View c = std::exchange(views.c, views.y);
  if (!c.present()) return;
  const bool as_given = with_lt && !attempt.plain();
  // The epilogues of early versions cover few types and GPUs.
  if (as_given && views.beta == 1 && is_bias(c) && !overlap(c, views.y) &&
      attempt.session().libraries().cublas_lt()->version().is_at_least(11, 4)) {
    product.bias = c.data;
    return;
  }
  product.beta = views.beta;
  if (is_same_view(c, views.y)) return;
  if (as_given && lies_by_rows(c) && is_unaliased(c)) {
    views.c = c;
    return;
  }
  attempt.substitute("c copied into the output");
  attempt.session().device().assign(views.y, c);
}

/// Merges the batch axes wherever all four operands allow, and leaves at least one.
void merge_batch_axes(std::array<View, 4>& views) {
  if (views[0].rank == 2) {
    for (View& view : views) view = with_unit_axis(view, 0);
  }
  for (int axis = views[0].rank - 4; axis >= 0; --axis) {
    std::array<View, 4> fewer;
    for (size_t i = 0; i < views.size(); ++i) {
      fewer[i] = merged(views[i], axis, axis + 2).value_or(View{});
    }
    if (std::ranges::all_of(fewer, [](const View& view) { return view.present(); })) {
      views = fewer;
    }
  }
}

/// The library takes one batch axis, the longest; the others become separate calls.
Launch multiply_batches(LibraryAttempt& attempt, std::array<View, 4> views, MatrixProduct product,
                        bool with_lt) {
  merge_batch_axes(views);
  const Dims shape = views[0].shape;
  const int batch_axes = views[0].rank - 2;
  const auto longest =
      static_cast<int>(std::max_element(shape.begin(), shape.begin() + batch_axes) - shape.begin());
  const int64_t parts = (shape[longest] + kMaxProductBatch - 1) / kMaxProductBatch;
  int64_t calls = parts;
  for (int axis = 0; axis < batch_axes; ++axis) calls *= axis == longest ? 1 : shape[axis];
  if (calls > 1) attempt.substitute(text("{} calls over the batch", calls));

  Launch launch;
  const std::array operands{&product.a, &product.b, &product.c, &product.y};
  for (int64_t index = 0; index < calls; ++index) {
    const int64_t begin = index % parts * kMaxProductBatch;
    product.batch = std::min(kMaxProductBatch, shape[longest] - begin);
    for (size_t i = 0; i < views.size(); ++i) {
      View others = narrowed(views[i], longest, begin, 1);
      others.rank = batch_axes;
      *operands[i] = as_matrices(views[i]);
      operands[i]->data = static_cast<std::byte*>(others.data) +
                          others.offset_of(index / parts) * size_of(others.dtype);
      operands[i]->batch_stride = product.batch > 1 ? views[i].strides[longest] : 0;
    }
    const Launch part =
        with_lt ? multiply_with_lt(attempt, product) : multiply_with_cublas(attempt, product);
    if (index == 0) launch = part;
  }
  return launch;
}

Launch multiply(LibraryAttempt& attempt, bool with_lt) {
  MatmulGeometry views = matmul_geometry(attempt.call());
  const int rank = views.y.rank;
  if (std::max({views.a.shape[rank - 2], views.a.shape[rank - 1], views.b.shape[rank - 1]}) >
      kIntLimit) {
    fail<Inexpressible>("a side of 2^31 elements");
  }
  // An output that is stored by columns is the transpose of one that is stored by rows.
  if (!lies_by_rows(views.y) && lies_as_matrices(views.y)) {
    views = {transposed_matrices(views.b),
             transposed_matrices(views.a),
             transposed_matrices(views.c),
             transposed_matrices(views.y),
             views.alpha,
             views.beta};
  }
  const bool clobbers = overlap(views.y, views.a) || overlap(views.y, views.b) ||
                        (overlap(views.y, views.c) && !is_same_view(views.y, views.c));
  views.a = matrix_operand(attempt, views.a, "an operand");
  views.b = matrix_operand(attempt, views.b, "an operand");
  views.y = attempt.output(views.y, lies_by_rows(views.y) && is_unaliased(views.y) && !clobbers,
                           Layout::kRowMajor);
  MatrixProduct product;
  product.alpha = views.alpha;
  place_addend(attempt, views, with_lt, product);
  return multiply_batches(attempt, {views.a, views.b, views.c, views.y}, product, with_lt);
}

}  // namespace

Launch run_matmul(LibraryAttempt& attempt) {
  return multiply(attempt, attempt.session().libraries().cublas_lt() != nullptr);
}

Launch run_matmul_without_lt(LibraryAttempt& attempt) { return multiply(attempt, false); }

}  // namespace firstdiff::cuda
