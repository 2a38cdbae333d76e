// Compiles only if the constants and structures that firstdiff declares match NVIDIA's headers.
#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>

#include "kernels/cuda/driver/driver_api.h"
#include "kernels/cuda/graph/vocabulary.h"
#include "kernels/cuda/libraries/cublas_api.h"
#include "kernels/cuda/libraries/cudnn_api.h"

namespace firstdiff::cuda {

static_assert(cu::kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(cu::kStubLibrary == CUDA_ERROR_STUB_LIBRARY);
static_assert(cu::kNoDevice == CUDA_ERROR_NO_DEVICE);
static_assert(cu::kInvalidImage == CUDA_ERROR_INVALID_IMAGE);
static_assert(cu::kNoBinaryForGpu == CUDA_ERROR_NO_BINARY_FOR_GPU);
static_assert(cu::kInvalidPtx == CUDA_ERROR_INVALID_PTX);
static_assert(cu::kJitCompilerNotFound == CUDA_ERROR_JIT_COMPILER_NOT_FOUND);
static_assert(cu::kUnsupportedPtxVersion == CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
static_assert(cu::kJitCompilationDisabled == CUDA_ERROR_JIT_COMPILATION_DISABLED);
static_assert(cu::kPeerAccessAlreadyEnabled == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
static_assert(cu::kTooManyPeers == CUDA_ERROR_TOO_MANY_PEERS);
static_assert(cu::kKernelTimeout == CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT);
static_assert(cu::kComputeMode == CU_DEVICE_ATTRIBUTE_COMPUTE_MODE);
static_assert(cu::kExclusiveProcess == CU_COMPUTEMODE_EXCLUSIVE_PROCESS);
static_assert(cu::kMultiprocessorCount == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(cu::kComputeCapabilityMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(cu::kComputeCapabilityMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(cu::kStreamNonBlocking == CU_STREAM_NON_BLOCKING);
static_assert(cu::kPinnedForAllContexts == CU_MEMHOSTREGISTER_PORTABLE);

static_assert(dnn::kFloat == CUDNN_DATA_FLOAT);
static_assert(dnn::kDouble == CUDNN_DATA_DOUBLE);
static_assert(dnn::kHalf == CUDNN_DATA_HALF);
static_assert(dnn::kBFloat16 == CUDNN_DATA_BFLOAT16);
static_assert(dnn::kNchw == CUDNN_TENSOR_NCHW);
static_assert(dnn::kNhwc == CUDNN_TENSOR_NHWC);
static_assert(dnn::kCrossCorrelation == CUDNN_CROSS_CORRELATION);
static_assert(dnn::kDefaultMath == CUDNN_DEFAULT_MATH);
static_assert(dnn::kTensorOpMath == CUDNN_TENSOR_OP_MATH);
static_assert(dnn::kFmaMath == CUDNN_FMA_MATH);
static_assert(dnn::kPoolMax == CUDNN_POOLING_MAX);
static_assert(dnn::kPoolAverageWithPadding == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING);
static_assert(dnn::kPoolAverageWithoutPadding == CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING);
static_assert(dnn::kPropagateNan == CUDNN_PROPAGATE_NAN);
static_assert(dnn::kBatchNormSpatial == CUDNN_BATCHNORM_SPATIAL);
static_assert(dnn::kSoftmaxAccurate == CUDNN_SOFTMAX_ACCURATE);
static_assert(dnn::kSoftmaxLog == CUDNN_SOFTMAX_LOG);
static_assert(dnn::kSoftmaxOverChannels == CUDNN_SOFTMAX_MODE_CHANNEL);
static_assert(sizeof(dnn::Suggestion) == sizeof(cudnnConvolutionFwdAlgoPerf_t));
static_assert(sizeof(dnn::Suggestion) == sizeof(cudnnConvolutionBwdDataAlgoPerf_t));
static_assert(sizeof(dnn::Suggestion) == sizeof(cudnnConvolutionBwdFilterAlgoPerf_t));
static_assert(offsetof(dnn::Suggestion, math) ==
              offsetof(cudnnConvolutionBwdFilterAlgoPerf_t, mathType));
static_assert(offsetof(dnn::Suggestion, status) == offsetof(cudnnConvolutionFwdAlgoPerf_t, status));
static_assert(offsetof(dnn::Suggestion, math) == offsetof(cudnnConvolutionFwdAlgoPerf_t, mathType));

static_assert(blas::kFloat == CUDA_R_32F);
static_assert(blas::kDouble == CUDA_R_64F);
static_assert(blas::kHalf == CUDA_R_16F);
static_assert(blas::kBFloat16 == CUDA_R_16BF);
static_assert(blas::kComputeFloat == CUBLAS_COMPUTE_32F);
static_assert(blas::kComputeDouble == CUBLAS_COMPUTE_64F);
static_assert(blas::kComputeTf32 == CUBLAS_COMPUTE_32F_FAST_TF32);
static_assert(blas::kDefaultMath == CUBLAS_DEFAULT_MATH);
static_assert(blas::kTensorOpMath == CUBLAS_TENSOR_OP_MATH);
static_assert(blas::kNoReducedReduction == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
static_assert(blas::kDefaultAlgorithm == CUBLAS_GEMM_DEFAULT);
static_assert(blas::kTensorOpAlgorithm == CUBLAS_GEMM_DEFAULT_TENSOR_OP);
static_assert(blas::kNotSupported == CUBLAS_STATUS_NOT_SUPPORTED);
static_assert(blas::kLayoutOrder == CUBLASLT_MATRIX_LAYOUT_ORDER);
static_assert(blas::kLayoutBatchCount == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
static_assert(blas::kLayoutBatchStride == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
static_assert(blas::kRowMajor == CUBLASLT_ORDER_ROW);
static_assert(blas::kTransposeA == CUBLASLT_MATMUL_DESC_TRANSA);
static_assert(blas::kTransposeB == CUBLASLT_MATMUL_DESC_TRANSB);
static_assert(blas::kEpilogue == CUBLASLT_MATMUL_DESC_EPILOGUE);
static_assert(blas::kBiasPointer == CUBLASLT_MATMUL_DESC_BIAS_POINTER);
static_assert(blas::kEpilogueBias == CUBLASLT_EPILOGUE_BIAS);
static_assert(blas::kMaxWorkspace == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
static_assert(blas::kReductionMask == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
static_assert(blas::kAlignmentA == CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
static_assert(blas::kAlignmentA + 3 == CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES);
static_assert(blas::kReduceInComputeType == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
static_assert(blas::kConfigId == CUBLASLT_ALGO_CONFIG_ID);
static_assert(blas::kConfigTile == CUBLASLT_ALGO_CONFIG_TILE_ID);
static_assert(blas::kConfigSplitK == CUBLASLT_ALGO_CONFIG_SPLITK_NUM);
static_assert(blas::kConfigReduction == CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME);
static_assert(sizeof(blas::Suggestion) == sizeof(cublasLtMatmulHeuristicResult_t));
static_assert(offsetof(blas::Suggestion, status) ==
              offsetof(cublasLtMatmulHeuristicResult_t, state));

// A real cuDNN checks the graph API's kinds and types in tests/cli/test_graph_api.py. It would
// accept one of these in place of another.
template <class Enum>
constexpr bool is(Enum ours, int theirs) {
  return static_cast<int>(ours) == theirs;
}
static_assert(is(graph::Pointwise::kAdd, CUDNN_POINTWISE_ADD));
static_assert(is(graph::Pointwise::kMultiply, CUDNN_POINTWISE_MUL));
static_assert(is(graph::Pointwise::kDivide, CUDNN_POINTWISE_DIV));
static_assert(is(graph::Pointwise::kSubtract, CUDNN_POINTWISE_SUB));
static_assert(is(graph::Pointwise::kExp, CUDNN_POINTWISE_EXP));
static_assert(is(graph::Pointwise::kLog, CUDNN_POINTWISE_LOG));
static_assert(is(graph::Pointwise::kCopy, CUDNN_POINTWISE_IDENTITY));
static_assert(is(graph::Pointwise::kAtLeast, CUDNN_POINTWISE_CMP_GE));
static_assert(is(graph::Pointwise::kLess, CUDNN_POINTWISE_CMP_LT));
static_assert(is(graph::Pointwise::kAnd, CUDNN_POINTWISE_LOGICAL_AND));
static_assert(is(graph::Pointwise::kIndex, CUDNN_POINTWISE_GEN_INDEX));
static_assert(is(graph::Pointwise::kSelect, CUDNN_POINTWISE_BINARY_SELECT));
static_assert(is(graph::Note::kTensorCores, CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
static_assert(is(graph::Note::kNarrowsInputs, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS));
static_assert(is(graph::Note::kNarrowSums, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION));
static_assert(is(graph::Note::kFft, CUDNN_NUMERICAL_NOTE_FFT));
static_assert(is(graph::Note::kNondeterministic, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC));
static_assert(is(graph::Note::kWinograd, CUDNN_NUMERICAL_NOTE_WINOGRAD));
static_assert(is(graph::Reduction::kSum, CUDNN_REDUCE_TENSOR_ADD));
static_assert(is(graph::Reduction::kMaximum, CUDNN_REDUCE_TENSOR_MAX));
static_assert(graph::kInstantHeuristic == CUDNN_HEUR_MODE_INSTANT);
static_assert(graph::kFallbackHeuristic == CUDNN_HEUR_MODE_FALLBACK);
static_assert(graph::kForwardFields == CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA);
static_assert(graph::kForwardFields + 4 == CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X);
static_assert(graph::kDataGradientFields == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA);
static_assert(graph::kDataGradientFields + 4 == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX);
static_assert(graph::kFilterGradientFields == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA);
static_assert(graph::kFilterGradientFields + 4 == CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X);
static_assert(graph::kConvolutionDilations.name == CUDNN_ATTR_CONVOLUTION_DILATIONS);
static_assert(graph::kConvolutionStrides.name == CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
static_assert(graph::kPointwiseX.name == CUDNN_ATTR_OPERATION_POINTWISE_XDESC);
static_assert(graph::kPointwiseB.name == CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
static_assert(graph::kProductRows.name == CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC);
static_assert(graph::kProductColumns.name == CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC);
static_assert(graph::kProductDepth.name == CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC);

}  // namespace firstdiff::cuda
