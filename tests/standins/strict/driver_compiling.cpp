// What a real cuDNN looks for in the driver before it will compile a kernel (see real_planner.h).
#include "tests/standins/export.h"

#define REFUSED(name) \
  STANDIN_EXPORT int name() { return 801; /* CUDA_ERROR_NOT_SUPPORTED */ }

REFUSED(cuCtxGetLimit)
REFUSED(cuCtxPopCurrent)
REFUSED(cuCtxPushCurrent)
REFUSED(cuGetErrorName)
REFUSED(cuGetErrorString)
REFUSED(cuGetExportTable)
REFUSED(cuKernelGetFunction)
REFUSED(cuLaunchCooperativeKernel)
REFUSED(cuLaunchKernelEx)
REFUSED(cuLibraryLoadFromFile)
REFUSED(cuLinkAddData)
REFUSED(cuLinkComplete)
REFUSED(cuLinkCreate)
REFUSED(cuLinkDestroy)
REFUSED(cuOccupancyMaxPotentialClusterSize)
REFUSED(cuStreamGetCtx)
REFUSED(cuTensorMapEncodeIm2col)
REFUSED(cuTensorMapEncodeTiled)

// It loads what it has compiled, which then never runs.
// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
STANDIN_EXPORT int cuLibraryLoadData(const void** library, const void* code) {
  *library = code;
  return 0;
}
STANDIN_EXPORT int cuLibraryGetKernel(const void** kernel, const void* library) {
  *kernel = library;
  return 0;
}
STANDIN_EXPORT int cuKernelGetAttribute(int* value) {
  *value = 0;
  return 0;
}
STANDIN_EXPORT int cuKernelSetAttribute() { return 0; }
STANDIN_EXPORT int cuLibraryUnload() { return 0; }
// NOLINTEND(readability-identifier-naming)
