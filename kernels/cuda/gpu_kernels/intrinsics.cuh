// The few GPU facilities that our kernels use, from clang's builtins: no CUDA header is needed.
#pragma once

#include <array>
#include <cstdint>

#define FIRSTDIFF_KERNEL extern "C" __attribute__((global, launch_bounds(256)))
// Such a kernel may use all of a multiprocessor's registers for one block.
#define FIRSTDIFF_LARGE_KERNEL extern "C" __attribute__((global, launch_bounds(256, 1)))
#define FIRSTDIFF_DEVICE __attribute__((device, always_inline)) inline
#define FIRSTDIFF_SHARED __attribute__((shared))

namespace firstdiff::gpu {

FIRSTDIFF_DEVICE int thread() { return __nvvm_read_ptx_sreg_tid_x(); }
FIRSTDIFF_DEVICE int64_t block() { return __nvvm_read_ptx_sreg_ctaid_x(); }
FIRSTDIFF_DEVICE int64_t blocks() { return __nvvm_read_ptx_sreg_nctaid_x(); }
FIRSTDIFF_DEVICE int64_t block_threads() { return __nvvm_read_ptx_sreg_ntid_x(); }
FIRSTDIFF_DEVICE uint32_t multiprocessor() { return __nvvm_read_ptx_sreg_smid(); }

FIRSTDIFF_DEVICE int64_t nanoseconds() {
  int64_t time = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

/// Returns 0 unless `wanted`. It takes no branch, so several loads can be in flight at once.
FIRSTDIFF_DEVICE uint32_t load_if(const uint32_t* from, bool wanted) {
  uint32_t word = 0;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.u32 %0, [%1]; }"
               : "+r"(word)
               : "l"(from), "r"(uint32_t{wanted}));
  return word;
}

FIRSTDIFF_DEVICE uint16_t load_if(const uint16_t* from, bool wanted) {
  uint16_t word = 0;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.u16 %0, [%1]; }"
               : "+h"(word)
               : "l"(from), "r"(uint32_t{wanted}));
  return word;
}

FIRSTDIFF_DEVICE float widen_float16(uint16_t bits) {
  float value = 0;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

/// The sum over a warp, all of whose threads must call this.
FIRSTDIFF_DEVICE double warp_sum(double value) {
  for (int distance = 16; distance > 0; distance /= 2) {
    auto halves = __builtin_bit_cast(std::array<uint32_t, 2>, value);
    for (uint32_t& half : halves)
      asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+r"(half) : "r"(distance));
    value += __builtin_bit_cast(double, halves);
  }
  return value;
}

/// The value of a warp's first thread. All of its threads must call this.
FIRSTDIFF_DEVICE uint32_t from_first_lane(uint32_t value) {
  asm volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(value));
  return value;
}

FIRSTDIFF_DEVICE void atomic_add(uint64_t& to, uint64_t value) {
  if (value != 0) __atomic_fetch_add(&to, value, __ATOMIC_RELAXED);
}

FIRSTDIFF_DEVICE void atomic_max(uint64_t& to, uint64_t value) {
  if (value > __atomic_load_n(&to, __ATOMIC_RELAXED))
    __atomic_fetch_max(&to, value, __ATOMIC_RELAXED);
}

/// Spreads [0, count) over all threads of the grid.
template <class Body>
FIRSTDIFF_DEVICE void for_each(int64_t count, const Body& body) {
  const int64_t stride = blocks() * block_threads();
  for (int64_t i = block() * block_threads() + thread(); i < count; i += stride) body(i);
}

}  // namespace firstdiff::gpu
