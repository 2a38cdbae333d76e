// The known answers of tensor cores. This module alone is built for compute capability 7.0.
#include "kernels/cuda/gpu_kernels/intrinsics.cuh"

#pragma clang force_cuda_host_device begin
#include "formats/core/element.h"
#include "kernels/cuda/gpu_kernels/known_answers.h"
#pragma clang force_cuda_host_device end

namespace firstdiff::known {

FIRSTDIFF_KERNEL void answer(Question question) {
  constexpr int kElements = kSide * kSide;
  constexpr int kByRows = 0;
  static_assert(kElements == kThreads);
  alignas(32) FIRSTDIFF_SHARED std::array<std::array<uint16_t, kElements>, 2> operands;
  alignas(32) FIRSTDIFF_SHARED std::array<std::array<float, kElements>, kThreads / kWarp> results;
  const int thread = gpu::thread();
  std::array<float, kElements>& result = results[thread / kWarp];
  uint64_t found = first_answer(question.seed, thread);
  for (int product = 0; product < kProducts; ++product) {
    for (int operand = 0; operand < 2; ++operand) {
      operands[operand][thread] = static_cast<uint16_t>(
          encode(DType::kFloat16, matrix_element(question.seed, product, operand, thread)));
    }
    __syncthreads();
    std::array<int, 8> a;
    std::array<int, 8> b;
    std::array<float, 8> sums{};
    __hmma_m16n16k16_ld_a(a.data(), reinterpret_cast<int*>(operands[0].data()), kSide, kByRows);
    __hmma_m16n16k16_ld_b(b.data(), reinterpret_cast<int*>(operands[1].data()), kSide, kByRows);
    for (int repeat = 0; repeat < kRepeats; ++repeat)
      __hmma_m16n16k16_mma_f32f32(sums.data(), a.data(), b.data(), sums.data(), kByRows, 0);
    __hmma_m16n16k16_st_c_f32(result.data(), sums.data(), kSide, kByRows);
    __syncthreads();
    for (int index = thread % kWarp; index < kElements; index += kWarp)
      found = fold_sum(found, result[index]);
  }
  Reply& reply = question.replies[gpu::block()];
  gpu::atomic_add(reply.answer, found);
  if (thread == 0) reply.multiprocessor = gpu::multiprocessor();
}

}  // namespace firstdiff::known
