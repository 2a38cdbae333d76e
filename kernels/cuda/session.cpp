#include "kernels/cuda/session.h"

#include <future>

namespace firstdiff::cuda {

Session::Session(int ordinal, const StackFiles& stack) {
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
    // Then their release fails too, which is harmless.
  }
}

KernelWatch Session::watch_kernels() {
  // A process has one subscriber. It waits until now, when the stack's libraries are mapped.
  [[maybe_unused]] static const bool subscribed = [&] {
    int version = 0;
    driver_.get_version.quietly(&version);
    return subscribe_to_launches(cupti_candidates(version / 1000));
  }();
  return KernelWatch(kernels_);
}

void* Session::cudnn_handle() {
  if (!cudnn_handle_) cudnn_handle_ = make_handle(cudnn().create, cudnn().destroy);
  return cudnn_handle_.get();
}

void* Session::cublas_handle() {
  const CublasApi& cublas = libraries_->cublas();
  if (!cublas_handle_) cublas_handle_ = make_handle(cublas.create, cublas.destroy);
  return cublas_handle_.get();
}

void* Session::cublas_lt_handle() {
  const CublasLtApi* lt = libraries_->cublas_lt();
  if (lt == nullptr) fail<Unsupported>("this stack has no cuBLASLt");
  if (!cublas_lt_handle_) cublas_lt_handle_ = make_handle(lt->create, lt->destroy);
  return cublas_lt_handle_.get();
}

}  // namespace firstdiff::cuda
