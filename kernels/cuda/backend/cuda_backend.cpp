#include "kernels/cuda/backend/cuda_backend.h"

#include <algorithm>
#include <array>

#include "kernels/core/device_copy.h"
#include "kernels/cuda/backend/library_ops.h"
#include "kernels/run/attention_steps.h"
#include "kernels/run/evaluate.h"
#include "kernels/run/parts.h"
#include "kernels/shapes/catalog.h"

namespace firstdiff {
namespace {

struct LibraryRoute {
  std::string_view op;
  cuda::LibraryOp run;
};

constexpr std::array<LibraryRoute, 12> kLibraryRoutes{{
    {"conv", cuda::run_conv},
    {"conv_transpose", cuda::run_conv},
    {"conv_weight_gradient", cuda::run_weight_gradient},
    {"matmul", cuda::run_matmul},
    {"gemm", cuda::run_matmul},
    {"batch_norm", cuda::run_batch_norm},
    {"softmax", cuda::run_softmax},
    {"log_softmax", cuda::run_softmax},
    {"max_pool", cuda::run_pool},
    {"avg_pool", cuda::run_pool},
    {"global_max_pool", cuda::run_pool},
    {"global_avg_pool", cuda::run_pool},
}};

class CudaBackend final : public Backend {
 public:
  CudaBackend(int ordinal, const StackFiles& stack) : session_(ordinal, stack) {}

  Device& device() override { return session_.device(); }

  Launch run(const Call& whole, const Tuning& tuning) override {
    const Call call = own_operands(whole);
    if (is_attention(call.layer->op)) return run_attention(call, tuning);
    if (call.layer->op == kDeviceCopy) return cuda::run_device_copy(session_, call, tuning);
    const auto run_part = [&](const Call& part) { return run(part, tuning); };
    if (const auto launch = run_parts(device().memory(), call, run_part)) return *launch;
    const auto* route = std::ranges::find_if(
        kLibraryRoutes, [&](const LibraryRoute& row) { return row.op == call.layer->op; });
    if (route == kLibraryRoutes.end()) return evaluate(session_.device(), call);
    return run_route(route->run, call, tuning);
  }

  // Starting a small layer takes longer than running it, so the GPU idles while the queue fills.
  void run_without_waits(int64_t layers, const std::function<void()>& work) override {
    constexpr int64_t kNanosecondsPerLayer = 2'000'000;
    session_.gpu().without_waits([&] {
      keep_busy(session_.gpu(), layers * kNanosecondsPerLayer);
      work();
    });
  }

  StackDescription describe() override {
    StackDescription stack;
    session_.gpu().describe(stack);
    session_.libraries().describe(stack);
    return stack;
  }

 private:
  Launch run_route(cuda::LibraryOp op, const Call& call, const Tuning& tuning) {
    session_.gpu().enter();
    session_.take_kernels();  // Drops the names that a failed layer left.
    Launch launch;
    try {
      launch = cuda::run_in_library(op, session_, call, tuning);
    } catch (const Error&) {
      // If libraries of several stacks were mixed, the failure says nothing about the named one.
      session_.libraries().refuse_foreign_parts();
      throw;
    }
    session_.libraries().refuse_foreign_parts();
    launch.kernels = session_.take_kernels();
    return launch;
  }

  Launch run_unfused(const Call& call, const Tuning& tuning) {
    return call.layer->op == "attention" ? run_attention_in_steps(*this, call, tuning)
                                         : evaluate(session_.device(), call);
  }

  /// Only --cudnn-api graph insists on a fused kernel, and only for a case that some stack fuses.
  Launch run_attention(const Call& call, const Tuning& tuning) {
    if (tuning.cudnn_api == CudnnChoice::kLegacy) return run_unfused(call, tuning);
    const bool insists = tuning.cudnn_api == CudnnChoice::kGraph;
    std::string reason = cuda::unfusable_case(call);
    if (!reason.empty() && !insists) return run_unfused(call, tuning);
    if (reason.empty()) {
      reason = cuda::lack_of_fused_attention(session_, call);
      if (!reason.empty() && insists)
        fail<Unsupported>("there is no fused attention for {}", reason);
    }
    try {
      if (reason.empty()) return run_route(cuda::run_fused_attention, call, tuning);
    } catch (const Unsupported&) {
      if (insists) throw;
      reason = "want of a graph engine";
    }
    Launch launch = run_unfused(call, tuning);
    std::string& substituted = launch.settings["substituted"];
    substituted =
        text("no fused kernel, for {}{}{}", reason, substituted.empty() ? "" : ", ", substituted);
    return launch;
  }

  cuda::Session session_;
};

void require_cuda_build() {
  if constexpr (FIRSTDIFF_HAS_CUDA == 0) {
    fail<StackUnavailable>("this firstdiff was built without a CUDA toolkit, for the CPU alone");
  }
}

}  // namespace

GpuProbe probe_gpus() {
  try {
    require_cuda_build();
    return {cuda::DriverApi().start(), ""};
  } catch (const Error& error) {
    return {0, error.what()};
  }
}

std::unique_ptr<Backend> make_cuda_backend(int ordinal, const StackFiles& stack) {
  require_cuda_build();
  return std::make_unique<CudaBackend>(ordinal, stack);
}

std::string obstacle_to_sharing(int ordinal) {
  try {
    require_cuda_build();
    const cuda::DriverApi driver;
    if (ordinal >= driver.start()) return text("the driver sees no cuda:{}", ordinal);
    int device = 0;
    driver.get_device(&device, ordinal);
    if (driver.attribute(device, cuda::cu::kComputeMode) != cuda::cu::kExclusiveProcess) return "";
    return text("cuda:{} is in exclusive-process mode, and PyTorch needs it", ordinal);
  } catch (const Error& error) {
    return error.what();
  }
}

std::shared_ptr<Device> make_gpu_device(int ordinal) {
  if (const std::string obstacle = obstacle_to_sharing(ordinal); !obstacle.empty())
    throw StackUnavailable(obstacle);
  struct Owner {
    explicit Owner(int which) : gpu(driver, which) {}
    cuda::DriverApi driver;
    cuda::DriverGpu gpu;
    std::unique_ptr<Device> device = make_cuda_device(gpu);
  };
  const auto owner = std::make_shared<Owner>(ordinal);
  return {owner, owner->device.get()};
}

}  // namespace firstdiff
