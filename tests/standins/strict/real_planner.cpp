#include "tests/standins/strict/real_planner.h"

#include <dlfcn.h>

#include <cstdlib>
#include <optional>
#include <string_view>

namespace standin::dnn {
namespace {

constexpr std::string_view kH100 = R"({
  "deviceName": "NVIDIA H100 80GB HBM3", "deviceVer": 900, "driverVer": 13000, "cudaDeviceId": 0,
  "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1, "multiProcessorCount": 132,
  "warpSize": 32, "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
  "reservedSharedMemoryPerBlock": 1024, "maxRegistersPerSM": 65536, "regsPerBlock": 65536,
  "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048,
  "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535],
  "totalGlobalMem": 85000000000, "l2CacheSize": 52428800, "smClockRateKHz": 1980000,
  "memClockRateKHz": 2619000, "memoryBusWidth": 5120, "oversizedSharedMemoryPerBlock": 0})";

std::optional<RealCudnn> open_real_cudnn() {
  void* library = dlopen("libcudnn_graph.so.9", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return std::nullopt;
  const auto find = [&]<class Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
  };
  RealCudnn real{};
  find(real.get_property, "cudnnGetProperty");
  find(real.last_error, "cudnnGetLastErrorString");
  find(real.create, "cudnnBackendCreateDescriptor");
  find(real.destroy, "cudnnBackendDestroyDescriptor");
  find(real.set, "cudnnBackendSetAttribute");
  find(real.get, "cudnnBackendGetAttribute");
  find(real.finalize, "cudnnBackendFinalize");
  constexpr int kDeviceProperties = 38;
  constexpr int kAsJson = 2702;
  constexpr int kCharacters = 24;
  if (real.create(kDeviceProperties, &real.device) != 0 ||
      real.set(real.device, kAsJson, kCharacters, kH100.size() + 1, kH100.data()) != 0 ||
      real.finalize(real.device) != 0)
    std::abort();
  return real;
}

}  // namespace

const RealCudnn* real_cudnn() {
  static const std::optional<RealCudnn> real = open_real_cudnn();
  return real ? &*real : nullptr;
}

}  // namespace standin::dnn
