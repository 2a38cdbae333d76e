// Digests, summaries, generated values, copies and differences.
#include "kernels/cuda/gpu_kernels/intrinsics.cuh"

#pragma clang force_cuda_host_device begin
#include "formats/core/sample.h"
#include "kernels/core/generate.h"
#include "kernels/cuda/gpu_kernels/arguments.h"
#pragma clang force_cuda_host_device end

namespace firstdiff {
namespace {

/// Merges one value per thread into thread 0's, always in the same order.
template <class Value, class Merge>
FIRSTDIFF_DEVICE Value merge_in_block(Value value, const Merge& merge) {
  using Words = std::array<uint64_t, sizeof(Value) / 8>;
  FIRSTDIFF_SHARED std::array<Words, kBlockThreads> values;
  for (int half = kBlockThreads / 2; half > 0; half /= 2) {
    if (gpu::thread() >= half && gpu::thread() < 2 * half) {
      values[gpu::thread()] = __builtin_bit_cast(Words, value);
    }
    __syncthreads();
    if (gpu::thread() < half) merge(value, __builtin_bit_cast(Value, values[gpu::thread() + half]));
  }
  return value;
}

/// Word `index` of the view's elements in row-major order, padded with zeros.
FIRSTDIFF_DEVICE uint64_t gathered_word(const Operand& view, int64_t index) {
  const int64_t size = size_of(view.dtype);
  uint64_t word = 0;
  for (int64_t at = 0, position = index * 8 / size; at < 8 && position < view.size; at += size)
    word |= view.bits(view.at(position++)) << static_cast<unsigned>(8 * at);
  return word;
}

FIRSTDIFF_DEVICE void take_sample(const Operand& view, void* sample) {
  for (int64_t i = gpu::thread(); i < math::min(view.size, kSampleSize); i += kBlockThreads) {
    const int64_t position = view.size > kSampleSize ? sample_position(i, view.size) : i;
    store_bits(sample, view.dtype, i, view.bits(view.at(position)));
  }
}

}  // namespace

FIRSTDIFF_KERNEL void idle(int64_t nanoseconds) {
  const int64_t start = gpu::nanoseconds();
  while (gpu::nanoseconds() - start < nanoseconds) {
  }
}

FIRSTDIFF_KERNEL void digest(const DigestArguments* given) {
  const DigestArguments arguments = *given;
  const int64_t chunk = gpu::block() / kBlocksPerChunk;
  const int64_t start = chunk * arguments.chunk_bytes;
  const auto* data = static_cast<const uint8_t*>(arguments.data) + start;
  const int64_t bytes = math::min(arguments.chunk_bytes, arguments.bytes - start);
  const int64_t whole_words = reinterpret_cast<uint64_t>(data) % 8 == 0 ? bytes / 8 : 0;
  constexpr int64_t kStride = int64_t{kBlocksPerChunk} * kBlockThreads;
  uint64_t sum = 0;
  int64_t i = gpu::block() % kBlocksPerChunk * kBlockThreads + gpu::thread();
#pragma unroll 4
  for (; i < whole_words; i += kStride)
    sum += digest_term(reinterpret_cast<const uint64_t*>(data)[i], i);
  for (; i * 8 < bytes; i += kStride) sum += digest_term(word_at(data, bytes, i), i);
  sum = merge_in_block(sum, [](uint64_t& a, uint64_t b) { a += b; });
  if (gpu::thread() == 0) gpu::atomic_add(arguments.digests[chunk], sum);
}

FIRSTDIFF_KERNEL void summarize(const SummaryArguments* __restrict arguments) {
  const SummaryJob* job = arguments->jobs;
  for (int64_t count = arguments->count; count > 1;) {
    const int64_t half = count / 2;
    if (job[half].first_block <= gpu::block()) job += half;
    count -= half;
  }
  const Operand& view = job->view;
  const int64_t block = gpu::block() - job->first_block;
  if (block == 0 && job->sample != nullptr) take_sample(view, job->sample);

  const int64_t size = size_of(view.dtype);
  const int64_t start = block / kBlocksPerChunk * arguments->chunk_bytes;
  const int64_t bytes = math::min(arguments->chunk_bytes, view.size * size - start);
  const auto* words = static_cast<const uint64_t*>(view.data) + start / 8;
  const int64_t whole_words =
      view.dense && reinterpret_cast<uint64_t>(words) % 8 == 0 ? bytes / 8 : 0;
  constexpr int64_t kStride = int64_t{kBlocksPerChunk} * kBlockThreads;
  uint64_t sum = 0;
  Peaks peaks;
  const auto add = [&](uint64_t word, int64_t index) __attribute__((always_inline)) {
    sum += digest_term(word, index);
    peaks.add_word(word, size);
  };
  int64_t i = block % kBlocksPerChunk * kBlockThreads + gpu::thread();
#pragma unroll 4
  for (; i < whole_words; i += kStride) add(words[i], i);
  for (; i * 8 < bytes; i += kStride) add(gathered_word(view, start / 8 + i), i);
  const uint64_t kinds = peaks.kinds(view.dtype);
  if ((kinds & ~__atomic_load_n(job->kinds, __ATOMIC_RELAXED)) != 0)
    __atomic_fetch_or(job->kinds, kinds, __ATOMIC_RELAXED);
  sum = merge_in_block(sum, [](uint64_t& a, uint64_t b) { a += b; });
  if (gpu::thread() == 0) gpu::atomic_add(job->digests[block / kBlocksPerChunk], sum);
}

FIRSTDIFF_KERNEL void generate(const PairArguments* __restrict arguments) {
  const Operand& to = arguments->a;
  gpu::for_each(to.size, [&](int64_t position) {
    store_bits(to.data, to.dtype, to.at(position),
               encode(to.dtype, generated_value(arguments->recipe, position)));
  });
}

FIRSTDIFF_KERNEL void assign(const PairArguments* __restrict arguments) {
  const Operand& to = arguments->a;
  gpu::for_each(to.size, [&](int64_t position) {
    store_bits(to.data, to.dtype, to.at(position),
               converted_bits(arguments->b, position, to.dtype));
  });
}

FIRSTDIFF_KERNEL void difference(const PairArguments* __restrict arguments) {
  Difference result;
  gpu::for_each(arguments->a.size,
                [&](int64_t position) { result.add(arguments->a, arguments->b, position); });
  result = merge_in_block(result, [](Difference& a, const Difference& b) { a.merge(b); });
  if (gpu::thread() == 0) arguments->blocks[gpu::block()] = result;
}

}  // namespace firstdiff
