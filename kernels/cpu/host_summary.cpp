#include "kernels/cpu/host_summary.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "base/parallel.h"
#include "base/vector_units.h"
#include "formats/core/sample.h"
#include "kernels/core/views.h"
#include "kernels/cpu/cpu_device.h"

namespace firstdiff {
namespace {

template <int kBytes>
Peaks peaks_of_run(const std::byte* data, int64_t bytes) {
  constexpr int64_t kWordsAtOnce = 32;
  const auto word_at = [&](int64_t offset, int64_t size) {
    uint64_t word = 0;
    std::memcpy(&word, data + offset, static_cast<size_t>(size));
    return word;
  };
  return vectorised([&] {
    Peaks peaks;
    int64_t at = 0;
    for (; at + kWordsAtOnce * 8 <= bytes; at += kWordsAtOnce * 8) {
      for (int64_t i = 0; i < kWordsAtOnce; ++i) peaks.add_word(word_at(at + i * 8, 8), kBytes);
    }
    for (; at < bytes; at += kBytes) peaks.add_word(word_at(at, kBytes), kBytes);
    return peaks;
  });
}

ValueKinds kinds_in_run(const std::byte* data, int64_t bytes, DType dtype) {
  if (!is_float(dtype)) return 0;
  if (size_of(dtype) == 1) return peaks_of_run<1>(data, bytes).kinds(dtype);
  if (size_of(dtype) == 2) return peaks_of_run<2>(data, bytes).kinds(dtype);
  return (size_of(dtype) == 4 ? peaks_of_run<4> : peaks_of_run<8>)(data, bytes).kinds(dtype);
}

/// Calls kinds_in(first, end) for stretches of the view's positions, on all cores if it is large.
template <class KindsIn>
ValueKinds kinds_by_chunk(const View& view, const KindsIn& kinds_in) {
  const int64_t count = view.count();
  const int64_t per_chunk = kChunkBytes / size_of(view.dtype);
  if (count <= per_chunk) return count == 0 ? 0 : kinds_in(0, count);
  std::atomic<ValueKinds> kinds = 0;
  parallel_for((count + per_chunk - 1) / per_chunk, [&](int64_t chunk, int /*slot*/) {
    kinds |= kinds_in(chunk * per_chunk, std::min(count, (chunk + 1) * per_chunk));
  });
  return kinds;
}

}  // namespace

ViewSummary host_summary(const View& packed, bool with_sample) {
  const auto* data = static_cast<const std::byte*>(packed.data);
  const int64_t size = size_of(packed.dtype);
  const int64_t count = packed.count();
  ViewSummary summary{std::vector<uint64_t>(static_cast<size_t>(chunk_count(count * size)))};
  summary.kinds = kinds_by_chunk(packed, [&](int64_t first, int64_t end) {
    const std::span chunk(data + first * size, data + end * size);
    summary.digests[first * size / kChunkBytes] = digest_of_chunk(chunk);
    return kinds_in_run(chunk.data(), std::ssize(chunk), packed.dtype);
  });
  for (int64_t i = 0; with_sample && i < std::min(count, kSampleSize); ++i) {
    const std::byte* element = data + (count > kSampleSize ? sample_position(i, count) : i) * size;
    summary.sample.insert(summary.sample.end(), element, element + size);
  }
  return summary;
}

ValueKinds host_value_kinds(const View& view) {
  if (!is_float(view.dtype)) return 0;
  const auto* data = static_cast<const std::byte*>(view.data);
  const int64_t size = size_of(view.dtype);
  const int64_t run =
      view.rank > 0 && view.strides[view.rank - 1] == 1 ? view.shape[view.rank - 1] : 1;
  return kinds_by_chunk(view, [&](int64_t first, int64_t end) {
    ValueKinds kinds = 0;
    while (first < end) {
      const int64_t length = std::min(run - first % run, end - first);
      kinds |= kinds_in_run(data + view.offset_of(first) * size, length * size, view.dtype);
      first += length;
    }
    return kinds;
  });
}

}  // namespace firstdiff
