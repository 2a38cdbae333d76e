#include "capture/live/program_queue.h"

#include <algorithm>

#include "capture/live/guest.h"
#include "kernels/cuda/gpu_kernels/arguments.h"

namespace firstdiff::live {
namespace {

void copy_on_host(const OperandCopy& operand) {
  if (operand.has_changed == nullptr) {
    std::copy_n(operand.original, operand.bytes, operand.copy);
  } else if (!std::equal(operand.copy, operand.copy + operand.bytes, operand.original)) {
    *operand.has_changed = 1;
  }
}

}  // namespace

ProgramQueue::ProgramQueue(int64_t gpu, size_t marks) {
  if (gpu < 0) return;
  gpu_ = &guest_gpu(gpu);
  kernel_ = gpu_->function(require_kernels(*gpu_, "copy_kernels"), "copy_operands");
  const cuda::DriverApi& driver = gpu_->driver();
  while (events_.size() < marks) {
    events_.push_back(
        make_handle(driver.create_event, driver.destroy_event, cuda::cu::kEventWithoutTiming));
  }
}

void ProgramQueue::copy(std::span<const OperandCopy> operands, void* stream) const {
  if (gpu_ == nullptr) {
    std::ranges::for_each(operands, copy_on_host);
    return;
  }
  gpu_->enter();
  while (!operands.empty()) {
    OperandCopies arguments;
    const auto some = operands.first(std::min(operands.size(), arguments.operands.size()));
    std::ranges::copy(some, arguments.operands.begin());
    const int64_t bytes = std::ranges::max(some, {}, &OperandCopy::bytes).bytes;
    const int64_t blocks =
        std::min(bytes / (int64_t{16} * kBlockThreads) + 1, int64_t{8} * gpu_->multiprocessors());
    gpu_->enqueue(kernel_, blocks, kBlockThreads, &arguments, stream);
    operands = operands.subspan(some.size());
  }
}

void ProgramQueue::set_mark(size_t number, void* stream) const {
  if (gpu_ == nullptr) return;
  gpu_->enter();
  gpu_->driver().record_event(events_.at(number).get(), stream);
}

void ProgramQueue::wait_for_mark(size_t number) const {
  if (gpu_ == nullptr) return;
  gpu_->enter();
  // Otherwise this thread's waits would spoil a CUDA graph that another one is capturing.
  int mode = cuda::cu::kRelaxedCapture;
  gpu_->driver().exchange_capture_mode(&mode);
  gpu_->driver().wait_for_event(events_.at(number).get());
}

}  // namespace firstdiff::live
