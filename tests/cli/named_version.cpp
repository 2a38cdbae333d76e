// Stands for cuDNN, cuBLAS or cuBLASLt of whatever version its file's name ends in, and can do
// nothing else.
#include <dlfcn.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "tests/standins/export.h"

namespace {

int version_part(int which, int* value) {
  Dl_info self{};
  std::array<char, PATH_MAX> file{};
  if (dladdr(reinterpret_cast<void*>(version_part), &self) == 0 ||
      realpath(self.dli_fname, file.data()) == nullptr)
    return 1;
  char* at = std::strstr(std::strrchr(file.data(), '/'), ".so") + 3;
  for (int part = 0; part <= which; ++part) *value = static_cast<int>(std::strtol(at + 1, &at, 10));
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
STANDIN_EXPORT int cudnnGetProperty(int which, int* value) { return version_part(which, value); }
STANDIN_EXPORT int cublasGetProperty(int which, int* value) { return version_part(which, value); }
STANDIN_EXPORT int cublasLtGetProperty(int which, int* value) { return version_part(which, value); }
// NOLINTEND(readability-identifier-naming)
