// Like the real cuBLAS, it reports the version of whichever cuBLASLt the linker gave it.
#include "tests/standins/export.h"

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
extern "C" int cublasLtGetProperty(int which, int* value);

STANDIN_EXPORT int cublasGetProperty(int which, int* value) {
  return cublasLtGetProperty(which, value);
}
// NOLINTEND(readability-identifier-naming)
