#include "kernels/cuda/driver/driver_api.h"

#include <array>

#include "base/error.h"
#include "kernels/cuda/driver/library_name.h"
#include "kernels/cuda/driver/nvml.h"

namespace firstdiff::cuda {
namespace {

SharedLibrary open_driver() {
  try {
    return SharedLibrary("libcuda.so.1");
  } catch (const StackUnavailable& error) {
    const bool absent = std::string_view(error.what()).find(": libcuda.so.1: cannot open") !=
                        std::string_view::npos;
    fail<StackUnavailable>("no NVIDIA driver was found ({})",
                           absent ? "no libcuda.so.1" : error.what());
  }
}

std::string text_of_device(const Entry<char*, int, int>& get, int device) {
  std::array<char, 256> letters{};
  get(letters.data(), static_cast<int>(letters.size()) - 1, device);
  return letters.data();
}

}  // namespace

DriverApi::DriverApi() : Api(open_driver()) {}

int DriverApi::start() const {
  const std::string file = library().file().string();
  if (!init.exists()) fail<StackUnavailable>("{} is not an NVIDIA driver", file);
  int count = 0;
  int status = init.status(0);
  if (status == 0) status = device_count.status(&count);
  if (status == cu::kStubLibrary) {
    fail<StackUnavailable>("{} is a stub, not a driver; take its folder off LD_LIBRARY_PATH", file);
  }
  if (status != 0 && status != cu::kNoDevice) {
    fail<StackUnavailable>("the NVIDIA driver {} does not start: {}", file, status_text(status));
  }
  if (count == 0) {
    fail<StackUnavailable>("the NVIDIA driver sees no GPU{}",
                           std::getenv("CUDA_VISIBLE_DEVICES") != nullptr
                               ? "; CUDA_VISIBLE_DEVICES is set, and may hide it"
                               : "");
  }
  return count;
}

void DriverApi::check(int status, const char* call) const {
  if (status == 0) return;
  if (status == cu::kOutOfMemory) fail<OutOfMemory>("out of GPU memory in {}", call);
  fail<DeviceFault>("{} failed: {}", call, status_text(status));
}

std::string DriverApi::status_text(int status) const {
  const char* name = nullptr;
  const char* meaning = nullptr;
  error_name.quietly(status, &name);
  error_string.quietly(status, &meaning);
  if (name == nullptr || meaning == nullptr) return text("CUDA error {}", status);
  return text("{} ({})", name, meaning);
}

int DriverApi::attribute(int device, int which) const {
  int value = 0;
  device_attribute(&value, which, device);
  return value;
}

std::string DriverApi::name_of(int device) const { return text_of_device(device_name, device); }

std::string DriverApi::address_of(int device) const {
  return text_of_device(device_address, device);
}

std::string DriverApi::release() const { return driver_release(library().file()); }

std::string driver_release(const std::filesystem::path& library) {
  // The names libcuda.so.1 and, under WSL, libcuda.so.1.1 do not give the release.
  const std::string version = version_in_name(library);
  return version.size() > 3 ? version : release_by_nvml();
}

}  // namespace firstdiff::cuda
