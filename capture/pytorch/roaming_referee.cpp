#include "capture/pytorch/roaming_referee.h"

#include "formats/anonymous.h"
#include "kernels/catalog.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/referee/referee.h"
#include "kernels/upload.h"
#include "kernels/views.h"

namespace firstdiff::pytorch {
namespace {

constexpr int64_t kLargestForTheCpu = 32 << 10;

Finding judge_copies(Device& device, Call call) {
  std::vector<Buffer> buffers;
  for (auto* views : {&call.inputs, &call.outputs}) {
    for (View& view : *views) {
      if (!view.present()) continue;
      const std::span bytes(static_cast<const std::byte*>(view.data),
                            static_cast<size_t>(reach_of(view)));
      view.data = buffers.emplace_back(device.memory().allocate(std::ssize(bytes))).get();
      upload_verified(device, view.data, bytes);
    }
  }
  return judge(device, call, Method::kUnknown);
}

}  // namespace

Finding RoamingReferee::judge(const Call& whole, int64_t gpu, std::vector<std::string>& notes) {
  const Call call = own_operands(whole);
  int64_t bytes = 0;
  for (const auto* views : {&call.inputs, &call.outputs}) {
    for (const View& view : *views) bytes += view.count() * size_of(view.dtype);
  }
  try {
    if (gpu >= 0 && bytes > kLargestForTheCpu) {
      const auto [found, is_new] = gpus_.try_emplace(gpu);
      if (is_new) found->second = make_gpu_device(static_cast<int>(gpu));
      if (found->second) return judge_copies(*found->second, call);
    }
  } catch (const OutOfMemory&) {
    // The script comes first, and may leave more room at the next layer.
  } catch (const Error& error) {
    gpus_[gpu] = nullptr;
    notes.push_back(text("from {} on the referee worked on the CPU: {}", call.layer->name,
                         anonymous(error.what())));
  }
  return firstdiff::judge(cpu_device(), call, Method::kUnknown);
}

}  // namespace firstdiff::pytorch
