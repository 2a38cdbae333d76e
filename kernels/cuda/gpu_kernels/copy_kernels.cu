// Copies several operands, or compares them with their copies. One launch is quicker than one of
// the driver's copies.
#include "kernels/cuda/gpu_kernels/copy_arguments.h"
#include "kernels/cuda/gpu_kernels/intrinsics.cuh"

namespace firstdiff {
namespace {

using Sixteen = uint64_t __attribute__((ext_vector_type(2)));

FIRSTDIFF_DEVICE bool differ(Sixteen a, Sixteen b) { return a.x != b.x || a.y != b.y; }
FIRSTDIFF_DEVICE bool differ(std::byte a, std::byte b) { return a != b; }

template <class Word>
FIRSTDIFF_DEVICE void copy_or_compare(const OperandCopy& operand, int64_t first, int64_t end) {
  auto* copy = reinterpret_cast<Word*>(operand.copy + first);
  const auto* original = reinterpret_cast<const Word*>(operand.original + first);
  gpu::for_each(
      (end - first) / int64_t{sizeof(Word)}, [&](int64_t i) __attribute__((always_inline)) {
        if (operand.has_changed == nullptr) {
          copy[i] = original[i];
        } else if (differ(copy[i], original[i])) {
          *operand.has_changed = 1;
        }
      });
}

}  // namespace

FIRSTDIFF_KERNEL void copy_operands(const OperandCopies arguments) {
#pragma unroll
  for (const OperandCopy& operand : arguments.operands) {
    if (operand.bytes == 0) continue;
    const int64_t to_aligned = -reinterpret_cast<int64_t>(operand.original) & 15;
    const int64_t head = to_aligned < operand.bytes ? to_aligned : operand.bytes;
    const int64_t tail = head + (operand.bytes - head) / 16 * 16;
    copy_or_compare<std::byte>(operand, 0, head);
    copy_or_compare<Sixteen>(operand, head, tail);
    copy_or_compare<std::byte>(operand, tail, operand.bytes);
  }
}

}  // namespace firstdiff
