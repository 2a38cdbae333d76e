#include "tools/doctor/patterned_memory.h"

#include <algorithm>

#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/gpu_kernels/arguments.h"
#include "tools/doctor/hardware_test.h"

namespace firstdiff {

PatternedMemory::PatternedMemory(cuda::DriverGpu& gpu, MemoryKind kind, int64_t count)
    : gpu_(&gpu), kind_(kind), count_(count) {
  Memory& memory = kind == MemoryKind::kPageable ? cpu_device().memory() : gpu;
  buffer_ =
      kind == MemoryKind::kPinned ? memory.allocate_staging(count * 4) : memory.allocate(count * 4);
}

void PatternedMemory::launch(const char* kernel, const PatternArguments& arguments) const {
  const int64_t blocks = std::min((arguments.end - arguments.begin) / kBlockThreads + 1,
                                  int64_t{8} * gpu_->multiprocessors());
  gpu_->launch(load_test_kernels(*gpu_), kernel, blocks, kBlockThreads, &arguments);
}

void PatternedMemory::write(const Pattern& pattern, int64_t begin, int64_t end) {
  if (kind_ == MemoryKind::kGpu) return launch("write_pattern", {data(), begin, end, pattern});
  for (int64_t i = begin; i < end; ++i) data()[i] = pattern.word(i);
}

Mismatch PatternedMemory::check(const Pattern& pattern, int64_t begin, int64_t end) const {
  Mismatch mismatch;
  if (kind_ != MemoryKind::kGpu) {
    for (int64_t i = begin; i < end; ++i) mismatch.add(i, data()[i], pattern.word(i));
    return mismatch;
  }
  const Buffer result = gpu_->allocate(sizeof mismatch);
  gpu_->fill(result.get(), 0, sizeof mismatch);
  launch("check_pattern", {data(), begin, end, pattern, reinterpret_cast<Mismatch*>(result.get())});
  gpu_->download(std::as_writable_bytes(std::span(&mismatch, 1)), result.get());
  if (mismatch.checked != static_cast<uint64_t>(end - begin)) {
    fail<DeviceFault>("the GPU was to check {} words, and answers that it checked {}", end - begin,
                      mismatch.checked);
  }
  if (mismatch.wrong > 0 && (mismatch.first() < begin || mismatch.first() >= end))
    fail<DeviceFault>("the GPU reports a wrong word outside those that it was to check");
  return mismatch;
}

}  // namespace firstdiff
