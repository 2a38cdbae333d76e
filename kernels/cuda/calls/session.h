// A GPU with its libraries: what the ops of this folder work with.
#pragma once

#include "base/profile.h"
#include "kernels/core/backend.h"
#include "kernels/cuda/driver/driver_gpu.h"
#include "kernels/cuda/driver/kernel_names.h"
#include "kernels/cuda/graph/plan.h"
#include "kernels/cuda/libraries/libraries.h"

namespace firstdiff::cuda {

/// Handles are made on first use, so that a model pays only for the libraries that it needs.
class Session {
 public:
  /// Throws StackUnavailable or OutOfMemory.
  Session(int ordinal, const StackFiles& stack);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  DriverGpu& gpu() { return *gpu_; }
  Device& device() { return *device_; }

  /// Any of the machine's GPUs, for a copy. Throws Unsupported if it is not available.
  DriverGpu& gpu(int ordinal);
  Device& device(int ordinal);

  Libraries& libraries() { return *libraries_; }
  [[nodiscard]] const CudnnApi& cudnn() const { return libraries_->cudnn(); }

  void* cudnn_handle();
  void* cublas_handle();
  void* cublas_lt_handle();
  graph::Plans& graph_plans() { return graph_plans_; }

  /// Calls a function that starts kernels, and waits for them, so that a fault is attributed to
  /// that call and its temporaries can be reused.
  template <class Function, class... Args>
  void run(const Function& function, Args... arguments) {
    const KernelWatch watch = watch_kernels();
    const Timed timed(function.name());
    function(arguments...);
    ++runs_;
    gpu_->wait(function.name());
  }

  /// How many calls of run() have started their kernels.
  [[nodiscard]] int64_t runs() const { return runs_; }

  /// The kernels that run() has started since the last call, if CUPTI names them.
  std::vector<std::string> take_kernels() { return std::exchange(kernels_, {}); }

 private:
  struct Other {
    std::unique_ptr<DriverGpu> gpu;
    std::unique_ptr<Device> device;
  };

  Other& other(int ordinal);
  KernelWatch watch_kernels();

  /// These throw Unsupported. `library` is its name and version, and `built_for` a CUDA version.
  void require_driver(const std::string& library, int64_t built_for) const;
  void require_known_gpu(const std::string& library, int64_t built_for) const;
  void require_gpu_from(const std::string& library, int oldest) const;
  [[nodiscard]] Handle start_cublas(const Entry<void**>& create, const Entry<void*>& destroy) const;

  int ordinal_;
  DriverApi driver_;
  std::map<int, Other> others_;
  std::unique_ptr<Libraries> libraries_;
  std::unique_ptr<DriverGpu> gpu_;
  std::unique_ptr<Device> device_;
  Handle cudnn_handle_;
  Handle cublas_handle_;
  Handle cublas_lt_handle_;
  graph::Plans graph_plans_;
  int64_t runs_ = 0;
  std::vector<std::string> kernels_;
};

}  // namespace firstdiff::cuda
