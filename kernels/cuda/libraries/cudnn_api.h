// The part of cuDNN that firstdiff calls. It has one ABI from 7.6 to 9.
#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "formats/core/dtype.h"
#include "kernels/cuda/driver/shared_library.h"

namespace firstdiff::cuda {

namespace dnn {
constexpr int kFloat = 0;
constexpr int kDouble = 1;
constexpr int kHalf = 2;
constexpr int kBFloat16 = 9;

constexpr int kNchw = 0;
constexpr int kNhwc = 1;
constexpr int kCrossCorrelation = 1;

constexpr int kDefaultMath = 0;  ///< From cuDNN 8 on, this permits TF32.
constexpr int kTensorOpMath = 1;
constexpr int kFmaMath = 3;  ///< From cuDNN 8 on.

constexpr int kPoolMax = 0;
constexpr int kPoolAverageWithPadding = 1;
constexpr int kPoolAverageWithoutPadding = 2;
constexpr int kPropagateNan = 1;

constexpr int kBatchNormSpatial = 1;
constexpr int kSoftmaxAccurate = 1;
constexpr int kSoftmaxLog = 2;
constexpr int kSoftmaxOverChannels = 1;

/// One suggestion of a convolution heuristic.
struct Suggestion {
  int algorithm = 0;
  int status = 0;
  float time = 0;
  size_t memory = 0;
  int deterministic = 0;
  int math = 0;
  std::array<int, 3> reserved{};
};
}  // namespace dnn

/// cuDNN 9 renumbered the statuses.
Failure classify_cudnn_status(int status, int major_version);

class CudnnApi final : public Api {
 public:
  explicit CudnnApi(SharedLibrary library);

  void check(int status, const char* call) const override;

  [[nodiscard]] const Version& version() const { return version_; }

  /// The CUDA version that it was built for, such as 13000; 0 if it does not say.
  [[nodiscard]] int64_t cuda_version() const;

  /// A descriptor, or a read-only address.
  using In = const void*;

  /// The three calls that a convolution needs. `first`, `second` and `output` are x, w and y going
  /// forward; w, x and y if transposed; and x, dy and dw for the filter's gradient.
  struct Convolution {
    /// Handle, first, second, convolution, output, capacity, count, suggestions.
    Entry<void*, In, In, In, In, int, int*, dnn::Suggestion*> suggest;
    /// Handle, first, second, convolution, output, algorithm, bytes.
    Entry<void*, In, In, In, In, int, size_t*> workspace_size;
    /// Handle, alpha, first and its data, second and its data, convolution, algorithm, workspace
    /// and its size, beta, output and its data.
    Entry<void*, In, In, In, In, In, In, int, void*, size_t, In, In, void*> run;
  };

  /// The graph API. graph/vocabulary.h has its numbers.
  struct GraphCalls {
    Entry<int, void**> create;
    Entry<void*> destroy;
    /// Descriptor, attribute, type, count, values.
    Entry<void*, int, int, int64_t, In> set;
    /// Descriptor, attribute, type, capacity, count, values.
    Entry<void*, int, int, int64_t, int64_t*, void*> get;
    Entry<void*> finalize;
    /// Handle, plan, bindings.
    Entry<void*, void*, void*> execute;
  };

  [[nodiscard]] bool has_graph_api() const { return graph_.has_value(); }
  /// Throws Unsupported before cuDNN 8.
  [[nodiscard]] const GraphCalls& graph() const;

  Entry<int, int*> get_property{this, "cudnnGetProperty"};
  Entry<void**> create{this, "cudnnCreate"};
  Entry<void*> destroy{this, "cudnnDestroy"};

  Entry<void**> create_tensor{this, "cudnnCreateTensorDescriptor"};
  Entry<void*> destroy_tensor{this, "cudnnDestroyTensorDescriptor"};
  Entry<void*, int, int, const int*, const int*> set_tensor{this, "cudnnSetTensorNdDescriptor"};

  Entry<void**> create_filter{this, "cudnnCreateFilterDescriptor"};
  Entry<void*> destroy_filter{this, "cudnnDestroyFilterDescriptor"};
  Entry<void*, int, int, int, const int*> set_filter{this, "cudnnSetFilterNdDescriptor"};

  Entry<void**> create_convolution{this, "cudnnCreateConvolutionDescriptor"};
  Entry<void*> destroy_convolution{this, "cudnnDestroyConvolutionDescriptor"};
  Entry<void*, int, const int*, const int*, const int*, int, int> set_convolution{
      this, "cudnnSetConvolutionNdDescriptor"};
  Entry<void*, int> set_groups{this, "cudnnSetConvolutionGroupCount"};
  Entry<void*, int> set_math{this, "cudnnSetConvolutionMathType"};
  Convolution forward{{this, "cudnnGetConvolutionForwardAlgorithm_v7"},
                      {this, "cudnnGetConvolutionForwardWorkspaceSize"},
                      {this, "cudnnConvolutionForward"}};
  Convolution transposed{{this, "cudnnGetConvolutionBackwardDataAlgorithm_v7"},
                         {this, "cudnnGetConvolutionBackwardDataWorkspaceSize"},
                         {this, "cudnnConvolutionBackwardData"}};
  Convolution filter_gradient{{this, "cudnnGetConvolutionBackwardFilterAlgorithm_v7"},
                              {this, "cudnnGetConvolutionBackwardFilterWorkspaceSize"},
                              {this, "cudnnConvolutionBackwardFilter"}};
  Entry<void*, In, In, In, In, In, void*> add{this, "cudnnAddTensor"};

  Entry<void**> create_pooling{this, "cudnnCreatePoolingDescriptor"};
  Entry<void*> destroy_pooling{this, "cudnnDestroyPoolingDescriptor"};
  Entry<void*, int, int, int, const int*, const int*, const int*> set_pooling{
      this, "cudnnSetPoolingNdDescriptor"};
  Entry<void*, In, In, In, In, In, In, void*> pool{this, "cudnnPoolingForward"};

  Entry<void*, int, In, In, In, In, In, void*, In, In, In, In, In, double> batch_norm{
      this, "cudnnBatchNormalizationForwardInference"};
  Entry<void*, int, int, In, In, In, In, In, void*> softmax{this, "cudnnSoftmaxForward"};

 private:
  const char* (*error_string_)(int) = find<const char*(int)>("cudnnGetErrorString");
  size_t (*cudart_version_)() = find<size_t()>("cudnnGetCudartVersion");
  void (*last_error_)(char*, size_t) = find<void(char*, size_t)>("cudnnGetLastErrorString");
  Version version_ = query_version(get_property);
  std::optional<GraphCalls> graph_;
};

/// cuDNN's number for a float dtype. Throws Inexpressible for any other.
int cudnn_type(DType dtype);

}  // namespace firstdiff::cuda
