// Convolution in the legacy API of cuDNN 7.6 to 9.
#include "tests/standins/strict/cudnn.h"

namespace standin::dnn {

struct Performance {
  int algorithm;
  int status;
  float time;
  size_t memory;
  int deterministic;
  int math;
  std::array<int, 3> reserved;
};

namespace {

// Algorithm 0 needs no workspace, 1 needs this much, and the others are refused.
constexpr size_t kConvWorkspace = 512;

/// The operands by their roles going forward, whichever of them is computed.
struct ConvCase {
  const Context* context;
  const Tensor* x;
  const Filter* w;
  const Convolution* convolution;
  const Tensor* y;

  [[nodiscard]] int check() const {
    STANDIN_REQUIRE(is(context) && is(x) && is(w) && is(convolution) && is(y), bad_param());
    STANDIN_REQUIRE(convolution->fits(*x, w->shape, *y), bad_param());
    STANDIN_REQUIRE(w->rank == x->rank && w->type == x->type, bad_param());
    STANDIN_REQUIRE(x->shape[1] == w->shape[1] * convolution->groups && y->shape[1] == w->shape[0],
                    bad_param());
    STANDIN_REQUIRE(convolution->compute == (x->type == kDouble ? kDouble : kFloat),
                    not_supported());
    return 0;
  }

  // The first suggestion cannot run, and the second has a math type that would spoil float32.
  int suggest(int capacity, int* count, Performance* results) const {
    if (const int status = check()) return status;
    STANDIN_REQUIRE(capacity >= 3, bad_param());
    const bool is_wide = x->type == kFloat || x->type == kDouble;
    results[0] = {4, not_supported()};
    results[1] = {1, 0, -1, kConvWorkspace, 1, is_wide ? kConversionMath : convolution->math};
    results[2] = {0, 0, -1, 0, 0, kDefaultMath};
    *count = 3;
    return 0;
  }

  int workspace_size(int algorithm, size_t* size) const {
    if (const int status = check()) return status;
    *size = algorithm == 1 ? kConvWorkspace : 0;
    return algorithm == 0 || algorithm == 1 ? 0 : not_supported();
  }

  [[nodiscard]] firstdiff::FloatFormat operand_format() const {
    if (x->type != kFloat || convolution->math == kFmaMath) return {};
    if (convolution->math == kConversionMath) return format_of(DType::kFloat16);
    return kRelease.major >= 8 && gpu() >= 80 ? firstdiff::tf32_format() : firstdiff::FloatFormat{};
  }

  /// Calls visit({index in x, in w, in y}) for each term of the convolution.
  template <class Visit>
  void for_each_term(const Visit& visit) const {
    const int group_outputs = w->shape[0] / convolution->groups;
    for_each(y->shape, [&](const Index& in_y) {
      for_each({1, w->shape[1], w->shape[2], w->shape[3], w->shape[4]}, [&](Index in_w) {
        in_w[0] = in_y[1];
        Index in_x = in_y;
        in_x[1] = in_y[1] / group_outputs * w->shape[1] + in_w[1];
        if (convolution->locate(in_x, in_w, *x)) visit({in_x, in_w, in_y});
      });
    });
  }

  /// Fills operand `target` (0 to 2: x, w or y) from the two others in `data`.
  int run(const char* name, int target, const std::array<const void*, 3>& data, void* output,
          const void* alpha, const void* beta, int algorithm, void* workspace, size_t size) const {
    if (const int status = ordered(name)) return status;
    size_t needed = 0;
    if (const int status = workspace_size(algorithm, &needed)) return status;
    STANDIN_REQUIRE(size >= needed && (workspace != nullptr || size == 0), bad_param());
    note("%s math=%d algorithm=%d\n", name, convolution->math, algorithm);

    const std::array<const Array*, 3> arrays{x, w, y};
    const Array& result = *arrays[target];
    const Index& shape = result.shape;
    const int64_t reach =
        result.offset({shape[0] - 1, shape[1] - 1, shape[2] - 1, shape[3] - 1, shape[4] - 1}) + 1;
    auto* sums = new double[reach]{};
    const firstdiff::FloatFormat format = operand_format();
    for_each_term([&](const std::array<Index, 3>& at) {
      double term = 1;
      for (int i = 0; i < 3; ++i) {
        if (i != target) term *= round_to(format, arrays[i]->read(data[i], at[i]));
      }
      sums[result.offset(at[target])] += term;
    });
    for_each(shape, [&](const Index& at) {
      result.blend(output, at, alpha, sums[result.offset(at)], beta);
    });
    delete[] sums;
    return 0;
  }
};

}  // namespace

int convolve(const char* name, const Tensor& x, const Filter& w, const Convolution& convolution,
             const Tensor& y, int target, const std::array<void*, 3>& data, const void* alpha,
             const void* beta) {
  const Context context;
  return ConvCase{&context, &x, &w, &convolution, &y}.run(name, target, {data[0], data[1], data[2]},
                                                          data[target], alpha, beta, 0, nullptr, 0);
}

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
STANDIN_EXPORT int cudnnCreateConvolutionDescriptor(Convolution** convolution) {
  load_part("libcudnn_cnn_infer.so.8");
  return create(convolution);
}
STANDIN_EXPORT int cudnnDestroyConvolutionDescriptor(Convolution* convolution) {
  return destroy(convolution);
}
STANDIN_EXPORT int cudnnSetConvolutionNdDescriptor(Convolution* convolution, int axes,
                                                   const int* pads, const int* steps,
                                                   const int* dilations, int mode, int compute) {
  STANDIN_REQUIRE(is(convolution) && mode == 1 && (axes == 2 || axes == 3), bad_param());
  convolution->axes = axes;
  convolution->compute = compute;
  for (int i = 0; i < axes; ++i) {
    STANDIN_REQUIRE(pads[i] >= 0 && steps[i] > 0 && dilations[i] > 0, bad_param());
    convolution->pads[i + 2] = pads[i];
    convolution->steps[i + 2] = steps[i];
    convolution->dilations[i + 2] = dilations[i];
  }
  return 0;
}
STANDIN_EXPORT int cudnnSetConvolutionGroupCount(Convolution* convolution, int groups) {
  STANDIN_REQUIRE(is(convolution) && groups > 0, bad_param());
  convolution->groups = groups;
  return 0;
}
STANDIN_EXPORT int cudnnSetConvolutionMathType(Convolution* convolution, int math) {
  STANDIN_REQUIRE(is(convolution), bad_param());
  STANDIN_REQUIRE(math >= 0 && math <= (kRelease.major >= 8 ? kFmaMath : kConversionMath),
                  bad_param());
  convolution->math = math;
  return 0;
}

STANDIN_EXPORT int cudnnGetConvolutionForwardAlgorithm_v7(const Context* context, const Tensor* x,
                                                          const Filter* w,
                                                          const Convolution* convolution,
                                                          const Tensor* y, int capacity, int* count,
                                                          Performance* results) {
  return ConvCase{context, x, w, convolution, y}.suggest(capacity, count, results);
}
STANDIN_EXPORT int cudnnGetConvolutionForwardWorkspaceSize(const Context* context, const Tensor* x,
                                                           const Filter* w,
                                                           const Convolution* convolution,
                                                           const Tensor* y, int algorithm,
                                                           size_t* size) {
  return ConvCase{context, x, w, convolution, y}.workspace_size(algorithm, size);
}
STANDIN_EXPORT int cudnnConvolutionForward(const Context* context, const void* alpha,
                                           const Tensor* x, const void* x_data, const Filter* w,
                                           const void* w_data, const Convolution* convolution,
                                           int algorithm, void* workspace, size_t size,
                                           const void* beta, const Tensor* y, void* y_data) {
  return ConvCase{context, x, w, convolution, y}.run("cudnnConvolutionForward", 2,
                                                     {x_data, w_data, nullptr}, y_data, alpha, beta,
                                                     algorithm, workspace, size);
}

STANDIN_EXPORT int cudnnGetConvolutionBackwardDataAlgorithm_v7(const Context* context,
                                                               const Filter* w, const Tensor* y,
                                                               const Convolution* convolution,
                                                               const Tensor* x, int capacity,
                                                               int* count, Performance* results) {
  return ConvCase{context, x, w, convolution, y}.suggest(capacity, count, results);
}
STANDIN_EXPORT int cudnnGetConvolutionBackwardDataWorkspaceSize(const Context* context,
                                                                const Filter* w, const Tensor* y,
                                                                const Convolution* convolution,
                                                                const Tensor* x, int algorithm,
                                                                size_t* size) {
  return ConvCase{context, x, w, convolution, y}.workspace_size(algorithm, size);
}
STANDIN_EXPORT int cudnnConvolutionBackwardData(const Context* context, const void* alpha,
                                                const Filter* w, const void* w_data,
                                                const Tensor* y, const void* y_data,
                                                const Convolution* convolution, int algorithm,
                                                void* workspace, size_t size, const void* beta,
                                                const Tensor* x, void* x_data) {
  return ConvCase{context, x, w, convolution, y}.run("cudnnConvolutionBackwardData", 0,
                                                     {nullptr, w_data, y_data}, x_data, alpha, beta,
                                                     algorithm, workspace, size);
}

STANDIN_EXPORT int cudnnGetConvolutionBackwardFilterAlgorithm_v7(const Context* context,
                                                                 const Tensor* x, const Tensor* y,
                                                                 const Convolution* convolution,
                                                                 const Filter* w, int capacity,
                                                                 int* count, Performance* results) {
  load_part("libcudnn_cnn_train.so.8");
  return ConvCase{context, x, w, convolution, y}.suggest(capacity, count, results);
}
STANDIN_EXPORT int cudnnGetConvolutionBackwardFilterWorkspaceSize(const Context* context,
                                                                  const Tensor* x, const Tensor* y,
                                                                  const Convolution* convolution,
                                                                  const Filter* w, int algorithm,
                                                                  size_t* size) {
  return ConvCase{context, x, w, convolution, y}.workspace_size(algorithm, size);
}
STANDIN_EXPORT int cudnnConvolutionBackwardFilter(const Context* context, const void* alpha,
                                                  const Tensor* x, const void* x_data,
                                                  const Tensor* y, const void* y_data,
                                                  const Convolution* convolution, int algorithm,
                                                  void* workspace, size_t size, const void* beta,
                                                  const Filter* w, void* w_data) {
  return ConvCase{context, x, w, convolution, y}.run("cudnnConvolutionBackwardFilter", 1,
                                                     {x_data, nullptr, y_data}, w_data, alpha, beta,
                                                     algorithm, workspace, size);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace standin::dnn
