// The stand-in driver's devices, contexts and streams.
#include <array>

#include "tests/standins/strict/cards.h"

namespace standin {
namespace {

constexpr int kCudaInvalidDevice = 101;

/// A context is the number of its card.
constexpr std::array kContexts{0, 1, 2, 3, 4, 5, 6, 7};
thread_local const int* current_context = nullptr;

template <class Value>
int answer(Value* place, Value value) {
  *place = value;
  return 0;
}

}  // namespace

int current_card() { return current_context != nullptr ? *current_context : kHost; }

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
STANDIN_EXPORT int cuInit(unsigned flags) { return flags == 0 ? 0 : kCudaInvalidValue; }
STANDIN_EXPORT int cuDriverGetVersion(int* version) {
  return answer(version, setting("FIRSTDIFF_STANDIN_DRIVER"));
}
STANDIN_EXPORT int cuDeviceGetCount(int* count) { return answer(count, card_count()); }
STANDIN_EXPORT int cuDeviceGet(int* device, int ordinal) {
  STANDIN_REQUIRE(ordinal >= 0 && ordinal < card_count(), kCudaInvalidDevice);
  return answer(device, ordinal);
}
STANDIN_EXPORT int cuDeviceGetName(char* name, int size, int /*device*/) {
  std::snprintf(name, size, "Stand-in GPU");
  return 0;
}
STANDIN_EXPORT int cuDeviceGetPCIBusId(char* address, int size, int device) {
  std::snprintf(address, size, "0000:%02d:00.0", device);
  return 0;
}
STANDIN_EXPORT int cuDeviceGetAttribute(int* value, int which, int /*device*/) {
  if (which == 16) return answer(value, kMultiprocessors);
  if (which == 17) return answer(value, 0);
  if (which == 20) return answer(value, setting("FIRSTDIFF_STANDIN_COMPUTE_MODE"));
  STANDIN_REQUIRE(which == 75 || which == 76, kCudaInvalidValue);
  return answer(value, which == 75 ? gpu() / 10 : gpu() % 10);
}

STANDIN_EXPORT int cuDevicePrimaryCtxRetain(const int** context, int device) {
  if (setting("FIRSTDIFF_STANDIN_COMPUTE_MODE") != 0) note("context on %d\n", device);
  return answer(context, &kContexts.at(device));
}
STANDIN_EXPORT int cuCtxGetCurrent(const int** context) { return answer(context, current_context); }
STANDIN_EXPORT int cuCtxSetCurrent(const int* context) { return answer(&current_context, context); }
STANDIN_EXPORT int cuCtxGetDevice(int* device) {
  return current_context != nullptr ? answer(device, *current_context) : kCudaInvalidContext;
}

STANDIN_EXPORT int cuStreamCreate(int** stream, unsigned /*flags*/) {
  STANDIN_REQUIRE(current_context != nullptr, kCudaInvalidContext);
  return answer(stream, new int(*current_context));
}
STANDIN_EXPORT int cuStreamDestroy_v2(const int* stream) {
  delete stream;
  return 0;
}
STANDIN_EXPORT int cuStreamSynchronize(const int* stream) {
  STANDIN_REQUIRE(stream == nullptr || *stream == current_card(), kCudaInvalidContext);
  return 0;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace standin
