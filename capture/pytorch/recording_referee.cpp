#include "capture/pytorch/recording_referee.h"

#include "base/anonymous.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/backend/cuda_backend.h"
#include "kernels/referee/judging/referee.h"
#include "kernels/shapes/catalog.h"

namespace firstdiff::pytorch {
namespace {

constexpr int64_t kLargestForTheCpu = 32 << 10;
constexpr int64_t kLargestBesideTheScript = int64_t{1} << 30;

int64_t operand_bytes(const Call& call) {
  int64_t bytes = 0;
  for (const auto* views : {&call.inputs, &call.outputs}) {
    for (const View& view : *views) bytes += view.count() * size_of(view.dtype);
  }
  return bytes;
}

}  // namespace

bool RecordingReferee::needs_script_paused(const Call& whole, const Snapshots& memory) {
  return memory.gpu() >= 0 && operand_bytes(own_operands(whole)) > kLargestBesideTheScript;
}

Finding RecordingReferee::judge(const Call& whole, const Snapshots& memory, Notes& notes) {
  const int64_t gpu = memory.gpu();
  const Call call = own_operands(whole);
  try {
    if (gpu >= 0 && operand_bytes(call) > kLargestForTheCpu) {
      const auto [found, is_new] = gpus_.try_emplace(gpu);
      if (is_new) {
        if (auto device = make_gpu_device(static_cast<int>(gpu)))
          found->second.emplace(GpuState{device, {*device, shared_memory_}});
      }
      if (found->second) {
        const OperandUploader::Copies copies = found->second->uploader.copy(call, memory);
        return firstdiff::judge(*found->second->device, copies.call, Method::kUnknown);
      }
    }
  } catch (const OutOfMemory&) {
    // The script's memory has priority. There may be more room at the next layer.
  } catch (const Error& error) {
    gpus_[gpu].reset();
    notes.push_back(text("from {} on the referee worked on the CPU: {}", call.layer->name,
                         anonymous(error.what())));
  }
  return firstdiff::judge(cpu_device(), call, Method::kUnknown);
}

}  // namespace firstdiff::pytorch
