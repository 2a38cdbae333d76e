// One call of a matrix product, through cuBLASLt or cuBLAS.
#pragma once

#include "kernels/cuda/calls/library_attempt.h"

namespace firstdiff::cuda {

/// A batch of matrices that are stored by rows.
struct Matrices {
  void* data = nullptr;
  DType dtype = DType::kFloat32;
  int64_t rows = 0;  ///< As stored, before any transposition.
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t batch_stride = 0;
  bool transposed = false;
};

/// y = alpha * a @ b + beta * c + bias. Only a and b may be transposed, and c may be y.
struct MatrixProduct {
  Matrices a;
  Matrices b;
  Matrices c;
  Matrices y;
  const void* bias = nullptr;  ///< One value per column, in y's dtype.
  int64_t batch = 1;
  double alpha = 1;
  double beta = 0;
};

Launch multiply_with_lt(LibraryAttempt& attempt, const MatrixProduct& product);

/// The product must have no bias, and c must be y.
Launch multiply_with_cublas(LibraryAttempt& attempt, const MatrixProduct& product);

}  // namespace firstdiff::cuda
