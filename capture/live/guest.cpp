#include "capture/live/guest.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <mutex>

#include "base/float_mode.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/gpu_kernels/ptx.h"

namespace firstdiff::live {
namespace {

struct GuestGpu {
  GuestGpu(const cuda::DriverApi& driver, int64_t number, bool has_own_stream)
      : gpu(driver, static_cast<int>(number)) {
    if (!has_own_stream) return;
    own_stream =
        make_handle(driver.create_stream, driver.destroy_stream, cuda::cu::kStreamNonBlocking);
    gpu.join_stream(own_stream.get());
  }

  cuda::DriverGpu gpu;
  cuda::Handle own_stream;
  std::unique_ptr<Device> device = make_cuda_device(gpu);
};

// These are never destroyed, since the driver may have shut down before our destructors would run.
std::atomic<const cuda::DriverApi*> guest_driver = nullptr;
auto* const kGuestGpus = new std::map<std::pair<int64_t, void*>, GuestGpu>;
std::mutex guest_gpus_mutex;

thread_local void* hosts_context = nullptr;
thread_local bool has_hosts_context = false;

void save_hosts_context() {
  const cuda::DriverApi* driver = guest_driver;
  has_hosts_context = driver != nullptr && driver->get_context.status(&hosts_context) == 0;
}

/// `own` is null for the GPU that serves PyTorch's streams.
GuestGpu& opened_gpu(int64_t number, void* own) {
  const std::lock_guard lock(guest_gpus_mutex);
  if (guest_driver == nullptr) guest_driver = new cuda::DriverApi;
  if (!has_hosts_context) save_hosts_context();
  return kGuestGpus->try_emplace({number, own}, *guest_driver, number, own != nullptr)
      .first->second;
}

std::array<char, kOwnStreams> own_stream_marks;

}  // namespace

void* own_stream(int number) { return &own_stream_marks.at(number); }

GuestScope::GuestScope() : float_mode_(float_mode()) {
  set_float_mode(kDefaultFloatMode);
  save_hosts_context();
}

GuestScope::~GuestScope() {
  if (has_hosts_context) guest_driver.load()->set_context.quietly(hosts_context);
  set_float_mode(float_mode_);
}

cuda::DriverGpu& guest_gpu(int64_t number) { return opened_gpu(number, nullptr).gpu; }

const char* require_kernels(cuda::DriverGpu& gpu, const char* name) {
  const char* ptx = embedded_ptx(name);
  if (ptx == nullptr || !gpu.load(ptx))
    fail<StackUnavailable>("firstdiff's kernels do not run on this GPU");
  return ptx;
}

Device& guest_device(int64_t gpu, void* stream) {
  if (gpu < 0) return cpu_device();
  const bool is_own =
      std::ranges::any_of(own_stream_marks, [&](char& it) { return &it == stream; });
  GuestGpu& opened = opened_gpu(gpu, is_own ? stream : nullptr);
  if (!is_own) opened.gpu.join_stream(stream);
  return *opened.device;
}

bool empty_guest_caches() {
  const std::lock_guard lock(guest_gpus_mutex);
  bool freed = false;
  for (auto& [key, opened] : *kGuestGpus) freed |= opened.gpu.empty_cache();
  return freed;
}

}  // namespace firstdiff::live
