// The calls that the faulty stand-in passes on unchanged. Each needs a body here, since firstdiff
// refuses a function that lies in a file which the stack does not name.
#include <dlfcn.h>

#include <cstddef>
#include <cstdio>
#include <cstdlib>

#include "tests/standins/export.h"
#include "tests/standins/real_cudnn.h"

void* standin::real_function(const char* name) {
  static const char* const file = std::getenv("FIRSTDIFF_STANDIN_CUDNN");
  static void* const library = file != nullptr ? dlopen(file, RTLD_LAZY | RTLD_LOCAL) : nullptr;
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) {
    std::fprintf(stderr, "stand-in: set FIRSTDIFF_STANDIN_CUDNN to a libcudnn.so.9 with %s\n",
                 name);
    std::abort();
  }
  return function;
}

// FORWARD(result, name, (parameters), arguments...)
#define FORWARD(Result, name, parameters, ...)                           \
  STANDIN_EXPORT Result name parameters {                                \
    return standin::call_real<Result>(#name __VA_OPT__(, ) __VA_ARGS__); \
  }

using P = void*;

// clang-format off
FORWARD(int, cudnnGetProperty, (int a, P b), a, b)
FORWARD(size_t, cudnnGetVersion, ())
FORWARD(size_t, cudnnGetCudartVersion, ())
FORWARD(const char*, cudnnGetErrorString, (int a), a)
FORWARD(void, cudnnGetLastErrorString, (P a, size_t b), a, b)
FORWARD(int, cudnnCreate, (P a), a)
FORWARD(int, cudnnDestroy, (P a), a)
FORWARD(int, cudnnCreateTensorDescriptor, (P a), a)
FORWARD(int, cudnnDestroyTensorDescriptor, (P a), a)
FORWARD(int, cudnnCreateFilterDescriptor, (P a), a)
FORWARD(int, cudnnDestroyFilterDescriptor, (P a), a)
FORWARD(int, cudnnCreateConvolutionDescriptor, (P a), a)
FORWARD(int, cudnnDestroyConvolutionDescriptor, (P a), a)
FORWARD(int, cudnnCreatePoolingDescriptor, (P a), a)
FORWARD(int, cudnnDestroyPoolingDescriptor, (P a), a)
FORWARD(int, cudnnSetTensorNdDescriptor, (P a, int b, int c, P d, P e), a, b, c, d, e)
FORWARD(int, cudnnSetFilterNdDescriptor, (P a, int b, int c, int d, P e), a, b, c, d, e)
FORWARD(int, cudnnSetConvolutionNdDescriptor,
        (P a, int b, P c, P d, P e, int f, int g), a, b, c, d, e, f, g)
FORWARD(int, cudnnSetConvolutionGroupCount, (P a, int b), a, b)
FORWARD(int, cudnnSetConvolutionMathType, (P a, int b), a, b)
FORWARD(int, cudnnSetPoolingNdDescriptor,
        (P a, int b, int c, int d, P e, P f, P g), a, b, c, d, e, f, g)
FORWARD(int, cudnnGetConvolutionForwardAlgorithm_v7,
        (P a, P b, P c, P d, P e, int f, P g, P h), a, b, c, d, e, f, g, h)
FORWARD(int, cudnnGetConvolutionForwardWorkspaceSize,
        (P a, P b, P c, P d, P e, int f, P g), a, b, c, d, e, f, g)
FORWARD(int, cudnnGetConvolutionBackwardDataAlgorithm_v7,
        (P a, P b, P c, P d, P e, int f, P g, P h), a, b, c, d, e, f, g, h)
FORWARD(int, cudnnGetConvolutionBackwardDataWorkspaceSize,
        (P a, P b, P c, P d, P e, int f, P g), a, b, c, d, e, f, g)
FORWARD(int, cudnnGetConvolutionBackwardFilterAlgorithm_v7,
        (P a, P b, P c, P d, P e, int f, P g, P h), a, b, c, d, e, f, g, h)
FORWARD(int, cudnnGetConvolutionBackwardFilterWorkspaceSize,
        (P a, P b, P c, P d, P e, int f, P g), a, b, c, d, e, f, g)
FORWARD(int, cudnnConvolutionBackwardFilter,
        (P a, P b, P c, P d, P e, P f, P g, int h, P i, size_t j, P k, P l, P m),
        a, b, c, d, e, f, g, h, i, j, k, l, m)
FORWARD(int, cudnnPoolingForward, (P a, P b, P c, P d, P e, P f, P g, P h), a, b, c, d, e, f, g, h)
FORWARD(int, cudnnSoftmaxForward,
        (P a, int b, int c, P d, P e, P f, P g, P h, P i), a, b, c, d, e, f, g, h, i)
FORWARD(int, cudnnBatchNormalizationForwardInference,
        (P a, int b, P c, P d, P e, P f, P g, P h, P i, P j, P k, P l, P m, double n),
        a, b, c, d, e, f, g, h, i, j, k, l, m, n)
FORWARD(int, cudnnBackendCreateDescriptor, (int a, P b), a, b)
FORWARD(int, cudnnBackendDestroyDescriptor, (P a), a)
FORWARD(int, cudnnBackendSetAttribute, (P a, int b, int c, size_t d, P e), a, b, c, d, e)
FORWARD(int, cudnnBackendGetAttribute, (P a, int b, int c, size_t d, P e, P f), a, b, c, d, e, f)
FORWARD(int, cudnnBackendFinalize, (P a), a)
FORWARD(int, cudnnBackendExecute, (P a, P b, P c), a, b, c)
// clang-format on
