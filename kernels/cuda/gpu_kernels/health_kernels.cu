// The kernels of `doctor` that every GPU can run.
#include "kernels/cuda/gpu_kernels/intrinsics.cuh"

#pragma clang force_cuda_host_device begin
#include "kernels/cuda/gpu_kernels/known_answers.h"
#include "kernels/cuda/gpu_kernels/pattern.h"
#pragma clang force_cuda_host_device end

namespace firstdiff {

FIRSTDIFF_KERNEL void write_pattern(PatternArguments given) {
  gpu::for_each(given.end - given.begin, [&](int64_t i) {
    given.data[given.begin + i] = given.pattern.word(given.begin + i);
  });
}

FIRSTDIFF_KERNEL void check_pattern(PatternArguments given) {
  Mismatch own;
  gpu::for_each(given.end - given.begin, [&](int64_t i) {
    own.add(given.begin + i, given.data[given.begin + i], given.pattern.word(given.begin + i));
  });
  Mismatch& all = *given.mismatch;
  gpu::atomic_add(all.checked, own.checked);
  if (own.wrong == 0) return;
  gpu::atomic_add(all.wrong, own.wrong);
  gpu::atomic_add(all.zeros, own.zeros);
  gpu::atomic_add(all.complements, own.complements);
  gpu::atomic_max(all.before_first, own.before_first);
  __atomic_fetch_or(&all.bits, own.bits, __ATOMIC_RELAXED);
}

FIRSTDIFF_KERNEL void answer(known::Question question) {
  known::Reply& reply = question.replies[gpu::block()];
  const uint64_t start = known::first_answer(question.seed, gpu::thread());
  gpu::atomic_add(reply.answer, known::scalar_answer(question.unit, start));
  if (gpu::thread() == 0) reply.multiprocessor = gpu::multiprocessor();
}

}  // namespace firstdiff
