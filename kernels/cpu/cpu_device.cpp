#include "kernels/cpu/cpu_device.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "base/parallel.h"
#include "kernels/core/digest.h"
#include "kernels/core/generate.h"
#include "kernels/core/views.h"
#include "kernels/cpu/host_difference.h"
#include "kernels/cpu/host_memory.h"
#include "kernels/cpu/host_summary.h"
#include "kernels/cpu/tiles.h"
#include "kernels/run/packed.h"

namespace firstdiff {
namespace {

/// Keeps threads from writing to one cache line.
template <class T>
struct alignas(128) Padded {
  T value;
};

/// Work is cut into pieces whose size does not depend on the number of cores, so sums come out the
/// same everywhere. With few elements the pieces are small, since each may be a long reduction.
int64_t piece_size(int64_t count) { return std::clamp<int64_t>(count / 16, 64, 1 << 15); }

class CpuDevice final : public Device {
 public:
  Memory& memory() override { return host_memory(); }

  std::vector<uint64_t> digest(const void* data, int64_t bytes) override {
    const std::span all(static_cast<const std::byte*>(data), static_cast<size_t>(bytes));
    std::vector<uint64_t> digests(static_cast<size_t>(chunk_count(bytes)));
    parallel_for(std::ssize(digests), [&](int64_t chunk, int /*slot*/) {
      const int64_t start = chunk * kChunkBytes;
      digests[chunk] = digest_of_chunk(all.subspan(start, std::min(kChunkBytes, bytes - start)));
    });
    return digests;
  }

  std::vector<ViewSummary> summarize(std::span<const SummaryRequest> requests) override {
    std::vector<ViewSummary> summaries;
    for (const auto& [view, with_sample] : requests)
      summaries.push_back(host_summary(Packed(*this, view).view(), with_sample));
    return summaries;
  }

  void generate(const Recipe& recipe, const View& to) override {
    fill(operand_of(to),
         [&](int64_t position) { return encode(to.dtype, generated_value(recipe, position)); });
  }

  void assign(const View& to, const View& from) override {
    const Operand source = operand_of(from);
    if (to.dtype == from.dtype && source.dense && is_contiguous(to)) {
      memory().copy(to.data, from.data, reach_of(to));
      return;
    }
    fill(operand_of(to),
         [&](int64_t position) { return converted_bits(source, position, to.dtype); });
  }

  Difference difference(const View& a, const View& b) override {
    const Operand first = operand_of(a);
    const Operand second = operand_of(b);
    const int64_t size = piece_size(first.size);
    std::vector<Difference> pieces(static_cast<size_t>(math::divide_up(first.size, size)));
    parallel_for(std::ssize(pieces), [&](int64_t piece, int /*slot*/) {
      pieces[piece] =
          host_difference(first, second, piece * size, std::min(first.size, (piece + 1) * size));
    });
    Difference total;
    for (const Difference& piece : pieces) total.merge(piece);
    return total;
  }

  void compute(const Invocation& invocation) override {
    const Kernel& kernel = *invocation.kernel;
    const void* op = invocation.reference.data();
    const Context context = invocation.context();
    const Operand& to = invocation.target();
    if (invocation.has_coded_tiles()) {
      multiply_coded_in_tiles(
          invocation, false, [&](int64_t position, double total, double /*squares*/, int /*slot*/) {
            const Estimate result = kernel.coded->finish(op, context, position, {total});
            store_bits(to.data, to.dtype, to.at(position), encode(to.dtype, result));
          });
      return;
    }
    if (invocation.stage == Invocation::kNoStage) {
      fill(to, [&](int64_t position) {
        return encode(to.dtype, kernel.element(op, context, position));
      });
      return;
    }
    for_each_in_part(invocation.part(), [&](int64_t row, int /*slot*/) {
      static_cast<Row*>(to.data)[row - to.begin] =
          kernel.table_row(op, context, invocation.stage, row);
    });
  }

  ErrorStatistics judge(const Invocation& invocation) override {
    const Kernel& kernel = *invocation.kernel;
    const void* op = invocation.reference.data();
    const Context context = invocation.context();
    std::vector<Padded<ErrorStatistics>> tallies(static_cast<size_t>(thread_count()));
    const auto count = [&](const ElementVerdict& verdict, int64_t position, int slot) {
      tallies[slot].value.extremes.add(verdict, position);
      ++tallies[slot].value.histogram[verdict.bin];
      if (!verdict.right && invocation.failures != nullptr) {
        std::atomic_ref(invocation.failures[position / 32]) |= 1U << (position % 32);
      }
    };
    // The CPU back end runs float64 products through the same dgemm, which must not judge itself.
    if (invocation.tiled() && context.result().dtype != DType::kFloat64) {
      multiply_in_tiles(invocation, TileMode::kFloat64WithSquares,
                        [&](int64_t position, double total, double squares, int slot) {
                          count(kernel.product->judge(op, context, position, total, squares),
                                position, slot);
                        });
    } else if (invocation.has_coded_tiles()) {
      const bool inexact = is_float(context.result().dtype);
      const int64_t depth = kernel.coded->size(op).depth;
      multiply_coded_in_tiles(
          invocation, inexact, [&](int64_t position, double total, double squares, int slot) {
            const Estimate estimate =
                kernel.coded->finish(op, context, position, {total, squares, depth});
            ElementVerdict verdict = judge_element(context, estimate, position);
            // Some allowances for a float need the terms, which a tile does not keep.
            if (inexact && !verdict.right)
              verdict = judge_element(context, kernel.element(op, context, position), position);
            count(verdict, position, slot);
          });
    } else {
      for_each_in_part(invocation.part(), [&](int64_t position, int slot) {
        count(judge_element(context, kernel.element(op, context, position), position), position,
              slot);
      });
    }
    ErrorStatistics total;
    for (const auto& statistics : tallies) total.merge(statistics.value);
    return total;
  }

 private:
  template <class Body>
  static void for_each_in_part(std::pair<int64_t, int64_t> part, const Body& body) {
    const int64_t size = piece_size(part.second - part.first);
    parallel_for(math::divide_up(part.second - part.first, size), [&](int64_t piece, int slot) {
      const int64_t first = part.first + piece * size;
      const int64_t end = std::min(part.second, first + size);
      for (int64_t position = first; position < end; ++position) body(position, slot);
    });
  }

  template <class Bits>
  static void fill(const Operand& to, const Bits& bits) {
    for_each_in_part({to.begin, to.end}, [&](int64_t position, int /*slot*/) {
      store_bits(to.data, to.dtype, to.at(position), bits(position));
    });
  }
};

}  // namespace

Device& cpu_device() {
  static CpuDevice device;
  return device;
}

uint64_t digest_of_chunk(std::span<const std::byte> chunk) {
  const int64_t words = std::ssize(chunk) / 8;
  const auto term = [&](int64_t index) {
    uint64_t word = 0;
    std::memcpy(&word, chunk.data() + index * 8, 8);
    return digest_term(word, index);
  };
  const uint64_t digest = vectorised([&] {
    constexpr int kRun = 64;
    uint64_t sum = 0;
    int64_t index = 0;
    for (; index + kRun <= words; index += kRun) {
      for (int i = 0; i < kRun; ++i) sum += term(index + i);
    }
    for (; index < words; ++index) sum += term(index);
    return sum;
  });
  if (chunk.size() % 8 == 0) return digest;
  return digest + digest_term(word_at(chunk.data(), std::ssize(chunk), words), words);
}

}  // namespace firstdiff
