// Like cuDNN 9's front library, it opens its parts late, trying their longest names first, and
// reports the version of whichever it got.
#include <dlfcn.h>

#include <array>
#include <cstdio>

#include "tests/standins/export.h"

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
STANDIN_EXPORT int cudnnGetProperty(int which, int* value) {
  constexpr int kLoadingFailed = 1008;
  std::array<char, 64> name{};
  int length = std::snprintf(name.data(), name.size(), "libcudnn_graph.so.9.%d.0", MINOR);
  for (int tries = 0; tries < 3; ++tries, length -= 2) {
    name[length] = '\0';
    if (void* graph = dlopen(name.data(), RTLD_LAZY)) {
      return reinterpret_cast<int (*)(int, int*)>(dlsym(graph, "cudnnGetProperty"))(which, value);
    }
  }
  return kLoadingFailed;
}
// NOLINTEND(readability-identifier-naming)
