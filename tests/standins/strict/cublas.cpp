// cuBLAS 10.0 to 13.
#include "tests/standins/strict/product.h"

namespace standin::blas {

struct Context : Tagged<'b'> {
  int math = 0;
};

namespace {

constexpr int kTensorOpMath = 1;

/// An operand as the product sees it, from the arguments of a gemm.
Matrix operand(int type, int rows, int columns, int transpose, int leading, int64_t stride) {
  return {type, rows, columns, leading, stride, transpose == 1};
}

int run_gemm(const Context& context, Product product, const void* alpha, const void* a,
             const void* b, const void* beta, void* c) {
  if (const int status = product.check()) return status;
  if (context.math == kTensorOpMath && product.a.type == kR32F) {
    product.operands = format_of(DType::kFloat16);
  }
  product.run(alpha, a, b, beta, c, nullptr, c);
  return 0;
}

template <int Type>
int typed_gemm(const char* name, const Context* context, int transpose_a, int transpose_b, int m,
               int n, int k, const void* alpha, const void* a, int lda, int64_t stride_a,
               const void* b, int ldb, int64_t stride_b, const void* beta, void* c, int ldc,
               int64_t stride_c, int batch) {
  if (const int status = ordered(name)) return status;
  STANDIN_REQUIRE(is(context), 1);
  note("%s math=%d\n", name, context->math);
  const Matrix result = operand(Type, m, n, 0, ldc, stride_c);
  return run_gemm(*context,
                  {operand(Type, m, k, transpose_a, lda, stride_a),
                   operand(Type, k, n, transpose_b, ldb, stride_b), result, result, batch,
                   Type == kR64F ? kCompute64F : kCompute32F},
                  alpha, a, b, beta, c);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
STANDIN_EXPORT int cublasGetProperty(int which, int* value) { return get_property(which, value); }

STANDIN_EXPORT int cublasCreate_v2(Context** context) {
  STANDIN_MAY_FAIL();
  return create(context);
}

STANDIN_EXPORT int cublasDestroy_v2(Context* context) { return destroy(context); }

STANDIN_EXPORT int cublasSetMathMode(Context* context, int math) {
  constexpr int kNoReducedReduction = 16;
  STANDIN_REQUIRE(is(context), 1);
  const int mode = kRelease.major >= 11 ? math & ~kNoReducedReduction : math;
  STANDIN_REQUIRE(mode >= 0 && mode <= (kRelease.major >= 11 ? 3 : 1), kInvalidValue);
  context->math = mode;
  return 0;
}

STANDIN_EXPORT int cublasSgemmStridedBatched(const Context* context, int transpose_a,
                                             int transpose_b, int m, int n, int k,
                                             const float* alpha, const float* a, int lda,
                                             int64_t stride_a, const float* b, int ldb,
                                             int64_t stride_b, const float* beta, float* c, int ldc,
                                             int64_t stride_c, int batch) {
  return typed_gemm<kR32F>("cublasSgemmStridedBatched", context, transpose_a, transpose_b, m, n, k,
                           alpha, a, lda, stride_a, b, ldb, stride_b, beta, c, ldc, stride_c,
                           batch);
}

STANDIN_EXPORT int cublasDgemmStridedBatched(const Context* context, int transpose_a,
                                             int transpose_b, int m, int n, int k,
                                             const double* alpha, const double* a, int lda,
                                             int64_t stride_a, const double* b, int ldb,
                                             int64_t stride_b, const double* beta, double* c,
                                             int ldc, int64_t stride_c, int batch) {
  return typed_gemm<kR64F>("cublasDgemmStridedBatched", context, transpose_a, transpose_b, m, n, k,
                           alpha, a, lda, stride_a, b, ldb, stride_b, beta, c, ldc, stride_c,
                           batch);
}

STANDIN_EXPORT int cublasGemmStridedBatchedEx(const Context* context, int transpose_a,
                                              int transpose_b, int m, int n, int k,
                                              const void* alpha, const void* a, int type_a, int lda,
                                              int64_t stride_a, const void* b, int type_b, int ldb,
                                              int64_t stride_b, const void* beta, void* c,
                                              int type_c, int ldc, int64_t stride_c, int batch,
                                              int compute, int algorithm) {
  STANDIN_MAY_FAIL();
  STANDIN_REQUIRE(is(context), 1);
  if (gpu() < 50) return kArchMismatch;
  STANDIN_REQUIRE(algorithm == -1 || algorithm == 99, kNotSupported);
  note("cublasGemmStridedBatchedEx math=%d compute=%d algorithm=%d\n", context->math, compute,
       algorithm);
  if (kRelease.major < 11) {
    STANDIN_REQUIRE(compute == kR32F || compute == kR64F, kNotSupported);
    compute = compute == kR64F ? kCompute64F : kCompute32F;
  }
  const Matrix result = operand(type_c, m, n, 0, ldc, stride_c);
  return run_gemm(
      *context,
      {operand(type_a, m, k, transpose_a, lda, stride_a),
       operand(type_b, k, n, transpose_b, ldb, stride_b), result, result, batch, compute},
      alpha, a, b, beta, c);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace standin::blas
