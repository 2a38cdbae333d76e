// cuDNN 7.6 to 9, apart from convolution and the graph API.
#include "tests/standins/strict/cudnn.h"

#include <dlfcn.h>

#include "tests/standins/strict/real_planner.h"

namespace standin::dnn {

struct Pooling : Tagged<'w'>, Window {
  int mode = 0;
  Index kernel{1, 1, 1, 1, 1};
};

void load_part(const char* file) {
  if (kRelease.major == 8 && dlopen(file, RTLD_LAZY) == nullptr) std::abort();
}

namespace {

int set_shape(Array& array, int type, int rank, const int* shape) {
  const bool has_bfloat16 = kRelease.major * 100 + kRelease.minor >= 801;
  STANDIN_REQUIRE((type >= kFloat && type <= kHalf) || (type == kBFloat16 && has_bfloat16),
                  bad_param());
  STANDIN_REQUIRE(rank == 4 || rank == 5, not_supported());
  array = {type, rank};
  for (int axis = 0; axis < rank; ++axis) {
    STANDIN_REQUIRE(shape[axis] > 0, bad_param());
    array.shape[axis] = shape[axis];
  }
  return 0;
}

bool are_alike(const Tensor* x, const Tensor* y) {
  return is(x) && is(y) && x->type == y->type && x->rank == y->rank && x->shape == y->shape;
}

double pool_window(const Pooling& pooling, const Tensor& x, const void* data, const Index& at) {
  double sum = 0;
  double largest = -firstdiff::kInfinity;
  int taps = 0;
  for_each(pooling.kernel, [&](const Index& tap) {
    Index from = at;
    const bool inside = pooling.locate(from, tap, x);
    if (inside || pooling.mode == 1) ++taps;
    if (!inside) return;
    sum += x.read(data, from);
    largest = __builtin_fmax(largest, x.read(data, from));
  });
  return pooling.mode == 0 ? largest : sum / taps;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
STANDIN_EXPORT int cudnnGetProperty(int which, int* value) {
  load_part("libcudnn_ops_infer.so.8");
  if (const RealCudnn* real = real_cudnn()) return real->get_property(which, value);
  return get_property(which, value);
}

STANDIN_EXPORT size_t cudnnGetCudartVersion() { return kRelease.cuda; }

STANDIN_EXPORT const char* cudnnGetErrorString(int status) {
  if (status == bad_param()) return "CUDNN_STATUS_BAD_PARAM";
  return status == not_supported() ? "CUDNN_STATUS_NOT_SUPPORTED" : "CUDNN_UNKNOWN_STATUS";
}

STANDIN_EXPORT int cudnnCreate(Context** context) {
  STANDIN_MAY_FAIL();
  return create(context);
}
STANDIN_EXPORT int cudnnDestroy(Context* context) { return destroy(context); }

STANDIN_EXPORT int cudnnCreateTensorDescriptor(Tensor** tensor) { return create(tensor); }
STANDIN_EXPORT int cudnnDestroyTensorDescriptor(Tensor* tensor) { return destroy(tensor); }
STANDIN_EXPORT int cudnnSetTensorNdDescriptor(Tensor* tensor, int type, int rank, const int* shape,
                                              const int* strides) {
  STANDIN_REQUIRE(is(tensor), bad_param());
  if (const int status = set_shape(*tensor, type, rank, shape)) return status;
  for (int axis = 0; axis < rank; ++axis) {
    STANDIN_REQUIRE(strides[axis] > 0, bad_param());
    tensor->strides[axis] = strides[axis];
  }
  return 0;
}

STANDIN_EXPORT int cudnnCreateFilterDescriptor(Filter** filter) { return create(filter); }
STANDIN_EXPORT int cudnnDestroyFilterDescriptor(Filter* filter) { return destroy(filter); }
STANDIN_EXPORT int cudnnSetFilterNdDescriptor(Filter* filter, int type, int format, int rank,
                                              const int* shape) {
  STANDIN_REQUIRE(is(filter) && (format == 0 || format == 1), bad_param());
  if (const int status = set_shape(*filter, type, rank, shape)) return status;
  int stride = 1;
  for (const int axis : format == 0 ? Index{4, 3, 2, 1, 0} : Index{1, 4, 3, 2, 0}) {
    filter->strides[axis] = stride;
    stride *= filter->shape[axis];
  }
  return 0;
}

STANDIN_EXPORT int cudnnAddTensor(const Context* context, const void* alpha, const Tensor* a,
                                  const void* a_data, const void* beta, const Tensor* c,
                                  void* c_data) {
  STANDIN_REQUIRE(is(context) && is(a) && is(c), bad_param());
  STANDIN_REQUIRE(a->type == c->type && a->rank == c->rank, bad_param());
  for (int axis = 0; axis < a->rank; ++axis) {
    STANDIN_REQUIRE(a->shape[axis] == 1 || a->shape[axis] == c->shape[axis], bad_param());
  }
  for_each(c->shape,
           [&](const Index& at) { c->blend(c_data, at, alpha, a->read(a_data, at), beta); });
  return 0;
}

STANDIN_EXPORT int cudnnCreatePoolingDescriptor(Pooling** pooling) { return create(pooling); }
STANDIN_EXPORT int cudnnDestroyPoolingDescriptor(Pooling* pooling) { return destroy(pooling); }
STANDIN_EXPORT int cudnnSetPoolingNdDescriptor(Pooling* pooling, int mode, int propagate_nan,
                                               int axes, const int* kernel, const int* pads,
                                               const int* steps) {
  STANDIN_REQUIRE(is(pooling) && mode >= 0 && mode <= 2 && propagate_nan == 1, bad_param());
  STANDIN_REQUIRE(axes == 2 || axes == 3, not_supported());
  pooling->mode = mode;
  pooling->axes = axes;
  for (int i = 0; i < axes; ++i) {
    STANDIN_REQUIRE(pads[i] >= 0 && pads[i] < kernel[i] && steps[i] > 0, bad_param());
    pooling->kernel[i + 2] = kernel[i];
    pooling->pads[i + 2] = pads[i];
    pooling->steps[i + 2] = steps[i];
  }
  return 0;
}

STANDIN_EXPORT int cudnnPoolingForward(const Context* context, const Pooling* pooling,
                                       const void* alpha, const Tensor* x, const void* x_data,
                                       const void* beta, const Tensor* y, void* y_data) {
  STANDIN_REQUIRE(is(context) && is(pooling) && is(x) && is(y), bad_param());
  STANDIN_REQUIRE(pooling->fits(*x, pooling->kernel, *y) && x->shape[1] == y->shape[1],
                  bad_param());
  for_each(y->shape, [&](const Index& at) {
    y->blend(y_data, at, alpha, pool_window(*pooling, *x, x_data, at), beta);
  });
  return 0;
}

STANDIN_EXPORT int cudnnBatchNormalizationForwardInference(
    const Context* context, int mode, const void* alpha, const void* beta, const Tensor* x,
    const void* x_data, const Tensor* y, void* y_data, const Tensor* channels, const void* scale,
    const void* bias, const void* mean, const void* variance, double epsilon) {
  STANDIN_REQUIRE(is(context) && are_alike(x, y) && is(channels), bad_param());
  STANDIN_REQUIRE(mode == 1 && epsilon >= 0 && channels->rank == x->rank, bad_param());
  STANDIN_REQUIRE(channels->shape == (Index{1, x->shape[1], 1, 1, 1}), bad_param());
  STANDIN_REQUIRE(channels->type == (x->type == kDouble ? kDouble : kFloat), bad_param());
  for_each(y->shape, [&](const Index& at) {
    const double normal = (x->read(x_data, at) - channels->read(mean, at)) /
                          __builtin_sqrt(channels->read(variance, at) + epsilon);
    y->blend(y_data, at, alpha, normal * channels->read(scale, at) + channels->read(bias, at),
             beta);
  });
  return 0;
}

STANDIN_EXPORT int cudnnSoftmaxForward(const Context* context, int algorithm, int mode,
                                       const void* alpha, const Tensor* x, const void* x_data,
                                       const void* beta, const Tensor* y, void* y_data) {
  STANDIN_MAY_FAIL();
  STANDIN_REQUIRE(is(context) && are_alike(x, y), bad_param());
  STANDIN_REQUIRE((algorithm == 1 || algorithm == 2) && mode == 1, bad_param());
  for_each(y->shape, [&](const Index& at) {
    double sum = 0;
    Index other = at;
    for (other[1] = 0; other[1] < x->shape[1]; ++other[1]) {
      sum += __builtin_exp(x->read(x_data, other));
    }
    const double logarithm = x->read(x_data, at) - __builtin_log(sum);
    y->blend(y_data, at, alpha, algorithm == 2 ? logarithm : __builtin_exp(logarithm), beta);
  });
  return 0;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace standin::dnn
