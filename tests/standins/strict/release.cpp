// The only file that is compiled for each release: its version, and the functions that others lack.
#include "tests/standins/strict/release.h"

#include <cstddef>
#include <cstdio>
#include <cstdlib>

#include "tests/standins/export.h"
#include "tests/standins/strict/real_planner.h"

const standin::Release standin::kRelease{RELEASE};

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
#ifdef HAS_CUBLAS_CUDART_VERSION
STANDIN_EXPORT size_t cublasGetCudartVersion() { return standin::kRelease.cuda; }
#endif

#ifdef HAS_CUDNN_LAST_ERROR
STANDIN_EXPORT void cudnnGetLastErrorString(char* message, size_t size) {
  const char* ordered = std::getenv("FIRSTDIFF_STANDIN_LAST_ERROR");
  std::snprintf(message, size, "%s", ordered != nullptr ? ordered : "");
  if (const auto* real = standin::dnn::real_cudnn()) real->last_error(message, size);
}
#endif
// NOLINTEND(readability-identifier-naming)
