#include "kernels/cuda/calls/session.h"

#include <future>

#include "base/profile.h"

namespace firstdiff::cuda {
namespace {

/// The newest major compute capability for which cuDNN 7 and 8 and cuBLAS 10 hold code.
int newest_known_gpu(int64_t built_for) {
  if (built_for < 11000) return 7;
  return built_for < 11080 ? 8 : 9;
}

/// The oldest compute capability, times ten, that a release of CUDA compiles for.
int oldest_known_gpu(int64_t built_for) {
  if (built_for >= 13000) return 75;
  return built_for >= 12000 ? 50 : 30;
}

/// The same for cuDNN, which may end its support before CUDA does.
int oldest_known_gpu(const CudnnApi& cudnn) {
  const auto release = std::pair(cudnn.version().major, cudnn.version().minor);
  if (release >= std::pair(9, 11)) return 75;
  return std::max(release.first >= 9 ? 50 : 30, oldest_known_gpu(cudnn.cuda_version()));
}

/// Old libraries give INTERNAL_ERROR or EXECUTION_FAILED when they cannot start, which is no crash
/// of the layer that came first.
Handle start_old_library(const Entry<void**>& create, const Entry<void*>& destroy) {
  try {
    return make_handle(create, destroy);
  } catch (const DeviceFault& error) {
    fail<Unsupported>("{}; the GPU may be full, or too old for this library", error.what());
  }
}

}  // namespace

Session::Session(int ordinal, const StackFiles& stack) : ordinal_(ordinal) {
  // Mapping the libraries and making a context each take a good part of a second.
  auto loading = std::async(std::launch::async, [&] { return std::make_unique<Libraries>(stack); });
  gpu_ = std::make_unique<DriverGpu>(driver_, ordinal);
  device_ = make_cuda_device(*gpu_);
  libraries_ = loading.get();
}

// The handles are destroyed in the context that made them, whichever thread this is.
Session::~Session() {
  try {
    gpu_->enter();
  } catch (const Error&) {
    // Releasing the handles then fails too, which is harmless.
  }
}

Session::Other& Session::other(int ordinal) {
  Other& other = others_[ordinal];
  try {
    if (!other.gpu) other.gpu = std::make_unique<DriverGpu>(driver_, ordinal);
  } catch (const StackUnavailable& error) {
    throw Unsupported(error.what());
  }
  if (!other.device) other.device = make_cuda_device(*other.gpu);
  return other;
}

DriverGpu& Session::gpu(int ordinal) { return ordinal == ordinal_ ? *gpu_ : *other(ordinal).gpu; }

Device& Session::device(int ordinal) {
  return ordinal == ordinal_ ? *device_ : *other(ordinal).device;
}

KernelWatch Session::watch_kernels() {
  // A process can subscribe only once. That happens now, when the stack's libraries are mapped.
  [[maybe_unused]] static const bool subscribed = [&] {
    const Timed timed("starting CUPTI");
    int version = 0;
    driver_.get_version.quietly(&version);
    return subscribe_to_launches(cupti_candidates(version / 1000));
  }();
  return KernelWatch(kernels_);
}

// From CUDA 11 on, any driver of the same major version serves.
void Session::require_driver(const std::string& library, int64_t built_for) const {
  const int64_t needed = built_for < 11000 ? built_for : built_for / 1000 * 1000;
  int served = 0;
  driver_.get_version(&served);
  if (served >= needed) return;
  fail<Unsupported>("{} needs a driver for CUDA {}, and this one is for {}", library,
                    cuda_version_text(needed), cuda_version_text(served));
}

// On a newer GPU the driver would compile their PTX for minutes, which looks like a hang.
void Session::require_known_gpu(const std::string& library, int64_t built_for) const {
  const auto [major, minor] = gpu_->compute_capability();
  if (built_for == 0 || major <= newest_known_gpu(built_for)) return;
  fail<Unsupported>(
      "{} for CUDA {} has no code for this GPU: it ends at compute capability {}.x, and the GPU "
      "has {}.{}",
      library, cuda_version_text(built_for), newest_known_gpu(built_for), major, minor);
}

// On an older GPU a library may start, and then give EXECUTION_FAILED as if a kernel had crashed.
void Session::require_gpu_from(const std::string& library, int oldest) const {
  const auto [major, minor] = gpu_->compute_capability();
  if (10 * major + minor >= oldest) return;
  fail<Unsupported>(
      "{} has no code for this GPU: it begins at compute capability {}.{}, and the GPU has {}.{}",
      library, oldest / 10, oldest % 10, major, minor);
}

void* Session::cudnn_handle() {
  if (cudnn_handle_) return cudnn_handle_.get();
  const Timed timed("starting cuDNN");
  const CudnnApi& api = cudnn();
  const std::string name = "cuDNN " + api.version().dotted();
  require_driver(name, api.cuda_version());
  require_gpu_from(name, oldest_known_gpu(api));
  if (api.version().major >= 9) {
    cudnn_handle_ = make_handle(api.create, api.destroy);
  } else {
    require_known_gpu(name, api.cuda_version());
    cudnn_handle_ = start_old_library(api.create, api.destroy);
  }
  return cudnn_handle_.get();
}

Handle Session::start_cublas(const Entry<void**>& create, const Entry<void*>& destroy) const {
  const CublasApi& api = libraries_->cublas();
  const std::string name = "cuBLAS " + api.version().dotted();
  require_driver(name, api.cuda_version());
  require_gpu_from(name, oldest_known_gpu(api.cuda_version()));
  if (api.version().major >= 13) return make_handle(create, destroy);
  if (api.version().major < 11) require_known_gpu(name, api.cuda_version());
  return start_old_library(create, destroy);
}

void* Session::cublas_handle() {
  const CublasApi& cublas = libraries_->cublas();
  if (!cublas_handle_) cublas_handle_ = start_cublas(cublas.create, cublas.destroy);
  return cublas_handle_.get();
}

void* Session::cublas_lt_handle() {
  const CublasLtApi* lt = libraries_->cublas_lt();
  if (lt == nullptr) fail<Unsupported>("this stack has no cuBLASLt");
  if (!cublas_lt_handle_) cublas_lt_handle_ = start_cublas(lt->create, lt->destroy);
  return cublas_lt_handle_.get();
}

}  // namespace firstdiff::cuda
