// Looks for a NaN or an infinity that an operator's inputs did not have, while the host goes on.
//
// `prepare` runs before an operator that overwrites an input, and `check` after every operator. It
// reads the inputs only if it has found something in the results.
#include "kernels/cuda/gpu_kernels/intrinsics.cuh"

#pragma clang force_cuda_host_device begin
#include "kernels/cuda/gpu_kernels/arguments.h"
#include "kernels/cuda/gpu_kernels/guard_arguments.h"
#pragma clang force_cuda_host_device end

namespace firstdiff {
namespace {

using Sixteen = uint64_t __attribute__((ext_vector_type(2)));
using KindWords = std::array<int64_t, kValueKindCount>;

/// The threads that share one operand. Each operand starts at another block, so that a list of
/// small tensors keeps all blocks busy.
struct Share {
  int64_t first;
  int64_t stride;

  /// The part of the grid's thread with this number.
  FIRSTDIFF_DEVICE static Share of(int64_t thread, int operand) {
    const auto threads = static_cast<uint32_t>(gpu::blocks() * gpu::block_threads());
    return {static_cast<uint32_t>(thread + 7 * gpu::block_threads() * operand) % threads, threads};
  }

  FIRSTDIFF_DEVICE static Share of_grid(int operand) {
    return of(gpu::block() * gpu::block_threads() + gpu::thread(), operand);
  }
};

template <int kBytes>
FIRSTDIFF_DEVICE void add_aligned(Peaks& peaks, const Sixteen* from, int64_t count, Share share) {
  const auto add = [&](Sixteen words) __attribute__((always_inline)) {
    peaks.add_word(words.x, kBytes);
    peaks.add_word(words.y, kBytes);
  };
  // It goes backwards, since the end of what was just written is still in the cache. Four loads are
  // in flight at once.
  int64_t i = count - 1 - share.first;
  for (; i >= 3 * share.stride; i -= 4 * share.stride) {
    const Sixteen a = from[i];
    const Sixteen b = from[i - share.stride];
    const Sixteen c = from[i - 2 * share.stride];
    const Sixteen d = from[i - 3 * share.stride];
    add(a);
    add(b);
    add(c);
    add(d);
  }
  for (; i >= 0; i -= share.stride) add(from[i]);
}

FIRSTDIFF_DEVICE ValueKinds kinds_in(const GuardedOperand& operand, const void* data, Share share) {
  const View& view = operand.view;
  const DType dtype = view.dtype;
  if (!is_float(dtype)) return 0;
  const int64_t size = size_of(dtype);
  Peaks peaks;
  const auto add = [&](int64_t offset) __attribute__((always_inline)) {
    peaks.add_word(load_bits(data, dtype, offset), size);
  };
  if (view.rank != 1 || view.strides[0] != 1) {
    const int64_t count = view.count();
    for (int64_t i = share.first; i < count; i += share.stride) add(view.offset_of(i));
    return peaks.kinds(dtype);
  }
  const int shift = size == 8 ? 3 : static_cast<int>(size / 2);
  const int64_t to_aligned = -reinterpret_cast<int64_t>(data) & 15;
  const int64_t head = to_aligned < operand.bytes ? to_aligned : operand.bytes;
  const int64_t count = (operand.bytes - head) / 16;
  const auto* aligned = reinterpret_cast<const Sixteen*>(static_cast<const char*>(data) + head);
  if (size == 1) add_aligned<1>(peaks, aligned, count, share);
  if (size == 2) add_aligned<2>(peaks, aligned, count, share);
  if (size == 4) add_aligned<4>(peaks, aligned, count, share);
  if (size == 8) add_aligned<8>(peaks, aligned, count, share);
  if (share.first < head >> shift) add(share.first);
  const int64_t tail = ((head + count * 16) >> shift) + share.first;
  if (tail < view.shape[0]) add(tail);
  return peaks.kinds(dtype);
}

/// The two places have the same alignment, and the bytes around `to` are ours.
FIRSTDIFF_DEVICE void copy_bytes(void* to, const void* from, int64_t bytes, Share share) {
  const int64_t skew = reinterpret_cast<int64_t>(from) & 15;
  auto* target = reinterpret_cast<Sixteen*>(static_cast<char*>(to) - skew);
  const auto* source = reinterpret_cast<const Sixteen*>(static_cast<const char*>(from) - skew);
  const int64_t count = bytes == 0 ? 0 : (skew + bytes + 15) / 16;
#pragma unroll 4
  for (int64_t i = share.first; i < count; i += share.stride) target[i] = source[i];
}

FIRSTDIFF_DEVICE void note_kinds(KindWords& words, ValueKinds kinds, int64_t serial) {
  for (int kind = 0; kind < kValueKindCount; ++kind) {
    if ((kinds >> kind & 1U) != 0 && __atomic_load_n(&words[kind], __ATOMIC_RELAXED) != serial)
      __atomic_store_n(&words[kind], serial, __ATOMIC_RELAXED);
  }
}

FIRSTDIFF_DEVICE ValueKinds noted_kinds(const KindWords& words, int64_t serial) {
  ValueKinds kinds = 0;
  for (int kind = 0; kind < kValueKindCount; ++kind)
    kinds |= __atomic_load_n(&words[kind], __ATOMIC_RELAXED) == serial ? 1U << kind : 0;
  return kinds;
}

FIRSTDIFF_DEVICE const void* as_it_was(const GuardedOperand& operand) {
  return operand.is_overwritten ? operand.early_copy : operand.view.data;
}

template <class Arguments>
FIRSTDIFF_DEVICE void prepare(const Arguments& arguments) {
  ValueKinds had = 0;
  for (int i = 0; i < arguments.call.inputs; ++i) {
    const GuardedOperand& operand = arguments.operands[i];
    if (operand.early_copy != nullptr) {
      copy_bytes(operand.early_copy, operand.view.data, operand.bytes, Share::of_grid(i));
    } else if (operand.is_overwritten) {
      had |= kinds_in(operand, operand.view.data, Share::of_grid(i));
    }
  }
  note_kinds(arguments.call.scores->had, had, arguments.call.serial);
}

template <class Arguments>
FIRSTDIFF_DEVICE void scan(const Arguments& arguments) {
  ValueKinds made = 0;
  for (int i = arguments.call.inputs; i < arguments.call.operands; ++i)
    made |= kinds_in(arguments.operands[i], arguments.operands[i].view.data, Share::of_grid(i));
  note_kinds(arguments.call.scores->made, made & kHasNonfinite, arguments.call.serial);
}

/// Gives all threads of the block the answer of its first. A flag in shared memory would not do:
/// clang 14 moves the load of such a scalar above the barrier.
template <class Question>
FIRSTDIFF_DEVICE bool ask_once(const Question& question) {
  return __nvvm_bar0_or(gpu::thread() == 0 && question() ? 1 : 0) != 0;
}

/// Whether this block is the last to get here, after which all blocks' writes are visible to it.
FIRSTDIFF_DEVICE bool is_last_block(uint32_t& finished) {
  __nvvm_membar_gl();
  __syncthreads();
  const bool is_last = ask_once([&]() __attribute__((always_inline)) {
    if (__atomic_fetch_add(&finished, 1, __ATOMIC_RELAXED) + 1 != gpu::blocks()) return false;
    __atomic_store_n(&finished, 0, __ATOMIC_RELAXED);
    return true;
  });
  __nvvm_membar_gl();
  return is_last;
}

/// Whether this block is the first that asks for it.
FIRSTDIFF_DEVICE bool claim(uint32_t& claimed) {
  return ask_once([&]() __attribute__((always_inline)) {
    return __atomic_fetch_or(&claimed, 1, __ATOMIC_RELAXED) == 0;
  });
}

/// Blocks cannot wait for each other. So each warp that knows of a find takes shares of the inputs
/// until none is left.
template <class Arguments>
FIRSTDIFF_DEVICE void scan_inputs_after_a_find(const Arguments& arguments) {
  const GuardedCall& call = arguments.call;
  __syncthreads();
  const bool has_find = ask_once([&]() __attribute__((always_inline)) {
    const ValueKinds made = noted_kinds(call.scores->made, call.serial);
    return (new_kinds(made, call.asked_for, call.spreads) & ~call.ignored) != 0;
  });
  if (!has_find) return;
  const int lane = gpu::thread() % kWarpThreads;
  ValueKinds had = 0;
  while (true) {
    const int64_t first =
        kWarpThreads *
        int64_t{gpu::from_first_lane(
            lane == 0 ? __atomic_fetch_add(&call.scores->taken_shares, 1, __ATOMIC_RELAXED) : 0)};
    if (first >= gpu::blocks() * gpu::block_threads()) break;
    for (int i = 0; i < call.inputs; ++i) {
      const void* data = as_it_was(arguments.operands[i]);
      if (data != nullptr) had |= kinds_in(arguments.operands[i], data, Share::of(first + lane, i));
    }
  }
  note_kinds(call.scores->had, had, call.serial);
}

/// For the last block, once the results and any inputs have been scanned.
template <class Arguments>
FIRSTDIFF_DEVICE void decide(const Arguments& arguments) {
  const GuardedCall& call = arguments.call;
  const ValueKinds made = noted_kinds(call.scores->made, call.serial);
  if (made == 0) return;
  if (gpu::thread() == 0) {
    call.scores->taken_shares = 0;
    (*call.made_log)[call.serial % kMadeLogSize] = made_log_entry(call.serial, made);
  }
  if ((new_kinds(made, call.asked_for, call.spreads) & ~call.ignored) == 0) return;
  const ValueKinds had = noted_kinds(call.scores->had, call.serial) | call.asked_for;
  const ValueKinds news = new_kinds(made, had, call.spreads) & ~call.ignored;
  const int which = news == kHasNan ? kNanCatch : kInfinityCatch;
  if (news == 0 || !claim((*call.claims)[which])) return;
  const bool keeps = call.reserve != nullptr && claim((*call.claims)[kReserveClaim]);
  for (int i = 0; keeps && i < call.operands; ++i) {
    const GuardedOperand& operand = arguments.operands[i];
    copy_bytes(call.reserve + operand.reserve_at, as_it_was(operand), operand.bytes,
               {gpu::thread(), gpu::block_threads()});
  }
  __nvvm_membar_sys();
  __syncthreads();
  if (gpu::thread() != 0) return;
  GuardCatch& caught = call.catches[which];
  caught.made = news;
  caught.had = had;
  caught.operands = keeps ? call.reserve : nullptr;
  __nvvm_membar_sys();
  __atomic_store_n(&caught.serial, call.serial, __ATOMIC_RELAXED);
}

template <class Arguments>
FIRSTDIFF_DEVICE void check(const Arguments& arguments) {
  scan(arguments);
  scan_inputs_after_a_find(arguments);
  if (!is_last_block(arguments.call.scores->finished_blocks)) return;
  scan_inputs_after_a_find(arguments);
  __syncthreads();
  decide(arguments);
}

}  // namespace

FIRSTDIFF_KERNEL void prepare_few(const FewGuardedOperands arguments) { prepare(arguments); }
FIRSTDIFF_KERNEL void check_few(const FewGuardedOperands arguments) { check(arguments); }
FIRSTDIFF_KERNEL void prepare_many(const ManyGuardedOperands arguments) { prepare(arguments); }
FIRSTDIFF_KERNEL void check_many(const ManyGuardedOperands arguments) { check(arguments); }

}  // namespace firstdiff
