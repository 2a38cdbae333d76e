// The parts of cuBLAS and cuBLASLt that firstdiff calls.
#pragma once

#include <array>
#include <cstddef>

#include "kernels/cuda/driver/shared_library.h"

namespace firstdiff::cuda {

namespace blas {
constexpr int kFloat = 0;
constexpr int kDouble = 1;
constexpr int kHalf = 2;
constexpr int kBFloat16 = 14;

// From cuBLAS 11 on. Before that, the same argument takes kFloat or kDouble.
constexpr int kComputeFloat = 68;
constexpr int kComputeDouble = 70;
constexpr int kComputeTf32 = 77;

constexpr int kDefaultMath = 0;
constexpr int kTensorOpMath = 1;
constexpr int kNoReducedReduction = 16;  ///< A flag, from cuBLAS 11 on.
constexpr int kDefaultAlgorithm = -1;
constexpr int kTensorOpAlgorithm = 99;
constexpr int kNotSupported = 15;

constexpr int kLayoutOrder = 1;
constexpr int kLayoutBatchCount = 5;
constexpr int kLayoutBatchStride = 6;
constexpr int32_t kRowMajor = 1;

constexpr int kTransposeA = 3;
constexpr int kTransposeB = 4;
constexpr int kEpilogue = 7;
constexpr int kBiasPointer = 8;
constexpr uint32_t kEpilogueBias = 4;

constexpr int kMaxWorkspace = 1;
constexpr int kReductionMask = 3;
constexpr int kAlignmentA = 5;  ///< Followed by those of B, C and D.
constexpr uint32_t kReduceInComputeType = 2;

constexpr int kConfigId = 0;
constexpr int kConfigTile = 1;
constexpr int kConfigSplitK = 2;
constexpr int kConfigReduction = 3;

/// One suggestion of cuBLASLt's heuristic.
struct Suggestion {
  std::array<uint64_t, 8> algorithm{};
  size_t workspace = 0;
  int status = 0;
  float waves = 0;
  std::array<int, 4> reserved{};
};
}  // namespace blas

Failure classify_cublas_status(int status);

class CublasApi final : public Api {
 public:
  explicit CublasApi(SharedLibrary library) : Api(std::move(library)) {}

  void check(int status, const char* call) const override;
  [[nodiscard]] const Version& version() const { return version_; }

  /// The CUDA version that it was built for, such as 10020.
  [[nodiscard]] int64_t cuda_version() const;

  /// The arguments of `gemm`, without the types and the algorithm.
  using TypedGemm = Entry<void*, int, int, int, int, int, const void*, const void*, int, int64_t,
                          const void*, int, int64_t, const void*, void*, int, int64_t, int>;

  Entry<int, int*> get_property{this, "cublasGetProperty"};
  Entry<void**> create{this, "cublasCreate_v2"};
  Entry<void*> destroy{this, "cublasDestroy_v2"};
  Entry<void*, int> set_math{this, "cublasSetMathMode"};
  /// Handle, two transposes, m, n, k, alpha; data, type, leading dimension and batch stride of A
  /// and of B; beta; the same four of C; batch count, compute type, algorithm.
  Entry<void*, int, int, int, int, int, const void*, const void*, int, int, int64_t, const void*,
        int, int, int64_t, const void*, void*, int, int, int64_t, int, int, int>
      gemm{this, "cublasGemmStridedBatchedEx"};
  TypedGemm float_gemm{this, "cublasSgemmStridedBatched"};
  TypedGemm double_gemm{this, "cublasDgemmStridedBatched"};

 private:
  size_t (*cudart_version_)() = find<size_t()>("cublasGetCudartVersion");
  Version version_ = query_version(get_property);
};

/// The prototypes are those of version 11 and later.
class CublasLtApi final : public Api {
 public:
  explicit CublasLtApi(SharedLibrary library) : Api(std::move(library)) {}

  void check(int status, const char* call) const override;
  [[nodiscard]] const Version& version() const { return version_; }

  /// A descriptor, or a read-only address.
  using In = const void*;
  using SetAttribute = Entry<void*, int, const void*, size_t>;

  Entry<int, int*> get_property{this, "cublasLtGetProperty"};
  Entry<void**> create{this, "cublasLtCreate"};
  Entry<void*> destroy{this, "cublasLtDestroy"};

  Entry<void**, int, uint64_t, uint64_t, int64_t> create_layout{this, "cublasLtMatrixLayoutCreate"};
  Entry<void*> destroy_layout{this, "cublasLtMatrixLayoutDestroy"};
  SetAttribute set_layout{this, "cublasLtMatrixLayoutSetAttribute"};

  Entry<void**, int, int> create_operation{this, "cublasLtMatmulDescCreate"};
  Entry<void*> destroy_operation{this, "cublasLtMatmulDescDestroy"};
  SetAttribute set_operation{this, "cublasLtMatmulDescSetAttribute"};

  Entry<void**> create_preference{this, "cublasLtMatmulPreferenceCreate"};
  Entry<void*> destroy_preference{this, "cublasLtMatmulPreferenceDestroy"};
  SetAttribute set_preference{this, "cublasLtMatmulPreferenceSetAttribute"};

  /// Handle, operation, the layouts of A to D, preference, capacity, suggestions, count.
  Entry<void*, In, In, In, In, In, In, int, blas::Suggestion*, int*> suggest{
      this, "cublasLtMatmulAlgoGetHeuristic"};
  Entry<In, int, void*, size_t, size_t*> get_config{this, "cublasLtMatmulAlgoConfigGetAttribute"};
  /// Handle, operation, alpha, data and layout of A and B, beta, data and layout of C and D,
  /// algorithm, workspace and its size, stream.
  Entry<void*, In, In, In, In, In, In, In, In, In, void*, In, In, void*, size_t, void*> matmul{
      this, "cublasLtMatmul"};

 private:
  Version version_ = query_version(get_property);
};

}  // namespace firstdiff::cuda
