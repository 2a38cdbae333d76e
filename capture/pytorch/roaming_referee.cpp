#include "capture/pytorch/roaming_referee.h"

#include "formats/anonymous.h"
#include "kernels/catalog.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/referee/referee.h"
#include "kernels/views.h"

namespace firstdiff::pytorch {
namespace {

constexpr int64_t kLargestForTheCpu = 32 << 10;

Finding judge_copies(Transfer& transfer, Call call) {
  Device& device = transfer.device();
  std::vector<Buffer> buffers;
  for (auto* views : {&call.inputs, &call.outputs}) {
    for (View& view : *views) {
      if (!view.present()) continue;
      const TensorType bytes{DType::kUInt8, {reach_of(view)}};
      const Packed on_host(cpu_device(), contiguous_view(view.data, bytes));
      view.data = buffers.emplace_back(device.memory().allocate(on_host.bytes())).get();
      transfer.load(contiguous_view(view.data, bytes), on_host);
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
      if (is_new) {
        if (auto device = make_gpu_device(static_cast<int>(gpu)))
          found->second.emplace(Bench{std::move(device)});
      }
      if (found->second) return judge_copies(found->second->transfer, call);
    }
  } catch (const OutOfMemory&) {
    // The script comes first, and may leave more room at the next layer.
  } catch (const Error& error) {
    gpus_[gpu].reset();
    notes.push_back(text("from {} on the referee worked on the CPU: {}", call.layer->name,
                         anonymous(error.what())));
  }
  return firstdiff::judge(cpu_device(), call, Method::kUnknown);
}

}  // namespace firstdiff::pytorch
