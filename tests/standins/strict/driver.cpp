// A driver whose GPU is the host's memory. It takes no PTX, so firstdiff's kernels run on the CPU.
#include "tests/standins/strict/strict.h"

namespace {

constexpr int kCudaInvalidValue = 1;
constexpr int kCudaInvalidContext = 201;
constexpr int kCudaNoCompiler = 221;

int primary_context = 0;
thread_local void* current_context = nullptr;

int allocate_block(void** block, size_t bytes) {
  constexpr size_t kAlignment = 256;
  STANDIN_REQUIRE(current_context != nullptr, kCudaInvalidContext);
  STANDIN_REQUIRE(bytes > 0, kCudaInvalidValue);
  *block = std::aligned_alloc(kAlignment, (bytes + kAlignment - 1) / kAlignment * kAlignment);
  return *block != nullptr ? 0 : 2;
}

int free_block(void* block) {
  std::free(block);
  return 0;
}

int copy_block(void* to, const void* from, size_t bytes) {
  STANDIN_REQUIRE(current_context != nullptr, kCudaInvalidContext);
  std::memmove(to, from, bytes);
  return 0;
}

template <class Value>
int answer(Value* place, Value value) {
  *place = value;
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
STANDIN_EXPORT int cuInit(unsigned flags) { return flags == 0 ? 0 : kCudaInvalidValue; }
STANDIN_EXPORT int cuDriverGetVersion(int* version) {
  return answer(version, standin::setting("FIRSTDIFF_STANDIN_DRIVER"));
}
STANDIN_EXPORT int cuDeviceGetCount(int* count) { return answer(count, 1); }
STANDIN_EXPORT int cuDeviceGet(int* device, int ordinal) { return answer(device, ordinal); }
STANDIN_EXPORT int cuDeviceGetName(char* name, int size, int /*device*/) {
  std::snprintf(name, size, "Stand-in GPU");
  return 0;
}
STANDIN_EXPORT int cuDeviceGetAttribute(int* value, int which, int /*device*/) {
  STANDIN_REQUIRE(which == 16 || which == 75 || which == 76, kCudaInvalidValue);
  if (which == 16) return answer(value, 1);  // Multiprocessors.
  return answer(value, which == 75 ? standin::gpu() / 10 : standin::gpu() % 10);
}

STANDIN_EXPORT int cuDevicePrimaryCtxRetain(void** context, int /*device*/) {
  return answer<void*>(context, &primary_context);
}
STANDIN_EXPORT int cuCtxSetCurrent(void* context) { return answer(&current_context, context); }

STANDIN_EXPORT int cuMemGetInfo_v2(size_t* free, size_t* total) {
  *free = *total = size_t{1} << 30;
  return 0;
}
STANDIN_EXPORT int cuMemAlloc_v2(void** block, size_t bytes) {
  return allocate_block(block, bytes);
}
STANDIN_EXPORT int cuMemHostAlloc(void** block, size_t bytes, unsigned /*flags*/) {
  return allocate_block(block, bytes);
}
STANDIN_EXPORT int cuMemFree_v2(void* block) { return free_block(block); }
STANDIN_EXPORT int cuMemFreeHost(void* block) { return free_block(block); }

STANDIN_EXPORT int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes,
                                        void* /*stream*/) {
  return copy_block(to, from, bytes);
}
STANDIN_EXPORT int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes,
                                        void* /*stream*/) {
  return copy_block(to, from, bytes);
}
STANDIN_EXPORT int cuMemcpyDtoDAsync_v2(void* to, const void* from, size_t bytes,
                                        void* /*stream*/) {
  return copy_block(to, from, bytes);
}
STANDIN_EXPORT int cuMemsetD8Async(void* to, unsigned char byte, size_t bytes, void* /*stream*/) {
  std::memset(to, byte, bytes);
  return 0;
}

STANDIN_EXPORT int cuStreamCreate(void** stream, unsigned /*flags*/) {
  return allocate_block(stream, 1);
}
STANDIN_EXPORT int cuStreamDestroy_v2(void* stream) { return free_block(stream); }
STANDIN_EXPORT int cuStreamSynchronize(void* /*stream*/) { return 0; }

STANDIN_EXPORT int cuModuleLoadData(void** /*module*/, const void* /*ptx*/) {
  return kCudaNoCompiler;
}
// NOLINTEND(readability-identifier-naming)
