// One tile of a product (kernels/reference/product.h): sums in float64, squares in float32.
#pragma once

#include "kernels/cuda/gpu_kernels/arguments.h"
#include "kernels/cuda/gpu_kernels/intrinsics.cuh"

namespace firstdiff {

constexpr int kTileDepth = 8;
constexpr int kThreadRows = 8;
constexpr int kThreadColumns = 4;
constexpr int kThreadsAcross = kTileColumns / kThreadColumns;
constexpr int kLeftLoads = kTileRows * kTileDepth / kBlockThreads;
constexpr int kRightLoads = kTileColumns * kTileDepth / kBlockThreads;

/// A slab of one factor in shared memory. The padding puts each depth in other banks.
template <int kWidth>
struct alignas(16) Slab {
  std::array<std::array<double, kWidth + 2>, kTileDepth> values;
  std::array<std::array<float, kWidth + 4>, kTileDepth> squares;

  FIRSTDIFF_DEVICE void put(int k, int at, double value) {
    values[k][at] = value;
    squares[k][at] = static_cast<float>(value * value);
  }
};

/// What a thread adds up. Its columns come in pairs half a tile apart, which keeps a warp's reads
/// of shared memory free of bank conflicts.
struct ThreadSums {
  std::array<double, kThreadRows * kThreadColumns> totals{};
  std::array<float, kThreadRows * kThreadColumns> squares{};

  FIRSTDIFF_DEVICE static int row(int i) {
    return gpu::thread() / kThreadsAcross * kThreadRows + i;
  }
  FIRSTDIFF_DEVICE static int column(int j) {
    return j / 2 * (kTileColumns / 2) + gpu::thread() % kThreadsAcross * 2 + j % 2;
  }

  FIRSTDIFF_DEVICE void add(const Slab<kTileRows>& left, const Slab<kTileColumns>& right) {
#pragma unroll
    for (int k = 0; k < kTileDepth; ++k) {
#pragma unroll
      for (int at = 0; at < kThreadRows * kThreadColumns; ++at) {
        const int i = row(at / kThreadColumns);
        const int j = column(at % kThreadColumns);
        totals[at] = __builtin_fma(left.values[k][i], right.values[k][j], totals[at]);
        squares[at] = __builtin_fmaf(left.squares[k][i], right.squares[k][j], squares[at]);
      }
    }
  }
};

/// Where the rows and the column begin that one thread fetches.
struct TileLines {
  std::array<int64_t, kLeftLoads> rows;
  Cursor column;

  FIRSTDIFF_DEVICE static int row(int i) {
    return (gpu::thread() + i * kBlockThreads) / kTileDepth;
  }
};

// These structs read factors. Common dtypes have their own, since a branch on the dtype would make
// a thread wait for each load in turn.

struct Float32Factors {
  FIRSTDIFF_DEVICE static uint32_t load(const void* data, int64_t offset) {
    return gpu::load_if(static_cast<const uint32_t*>(data) + offset, offset >= 0);
  }
  FIRSTDIFF_DEVICE static double value(uint32_t bits) { return __builtin_bit_cast(float, bits); }
};

struct HalfFactors {
  bool brain;

  FIRSTDIFF_DEVICE static uint16_t load(const void* data, int64_t offset) {
    return gpu::load_if(static_cast<const uint16_t*>(data) + offset, offset >= 0);
  }
  FIRSTDIFF_DEVICE double value(uint16_t bits) const {
    return brain ? __builtin_bit_cast(float, uint32_t{bits} << 16U) : gpu::widen_float16(bits);
  }
};

struct AnyFactors {
  const Arithmetic& arithmetic;
  DType dtype;

  FIRSTDIFF_DEVICE uint64_t load(const void* data, int64_t offset) const {
    return offset < 0 ? 0 : load_bits(data, dtype, offset);
  }
  FIRSTDIFF_DEVICE double value(uint64_t bits) const {
    return arithmetic.narrowing.of(decode(dtype, bits));
  }
};

/// The elements of both factors that one thread brings into a slab. They are fetched as raw bits a
/// slab ahead, so that the wait for memory overlaps the arithmetic. Neighbouring threads read
/// along the left factor's depth and across the right one's columns, as convolutions lie in memory.
template <class Reference, class Factors>
class SlabLoader {
 public:
  FIRSTDIFF_DEVICE SlabLoader(const Reference& op, const Context& context, const Factors& factors,
                              const TileLines& lines)
      : op_(op),
        factors_(factors),
        lines_(lines),
        left_data_(context.input(Reference::kLeft).data),
        right_data_(context.input(Reference::kRight).data) {}

  /// Steps from `count` on lie beyond the depth.
  FIRSTDIFF_DEVICE void fetch(const Step* steps, int count) {
    const int64_t along = steps[left_depth()].left;
#pragma unroll
    for (int i = 0; i < kLeftLoads; ++i)
      left_[i] = factors_.load(left_data_, left_depth() < count ? lines_.rows[i] + along : -1);
#pragma unroll
    for (int i = 0; i < kRightLoads; ++i) {
      const int64_t offset = op_.locate(lines_.column, steps[right_depth(i)]);
      right_[i] = factors_.load(right_data_, right_depth(i) < count ? offset : -1);
    }
  }

  FIRSTDIFF_DEVICE void put(Slab<kTileRows>& left, Slab<kTileColumns>& right) const {
#pragma unroll
    for (int i = 0; i < kLeftLoads; ++i)
      left.put(left_depth(), TileLines::row(i), factors_.value(left_[i]));
#pragma unroll
    for (int i = 0; i < kRightLoads; ++i)
      right.put(right_depth(i), gpu::thread() % kTileColumns, factors_.value(right_[i]));
  }

 private:
  using Bits = decltype(std::declval<Factors>().load(nullptr, 0));

  FIRSTDIFF_DEVICE static int left_depth() { return gpu::thread() % kTileDepth; }
  FIRSTDIFF_DEVICE static int right_depth(int i) {
    return gpu::thread() / kTileColumns * kRightLoads + i;
  }

  const Reference op_;
  const Factors factors_;
  const TileLines lines_;
  const void* left_data_;
  const void* right_data_;
  std::array<Bits, kLeftLoads> left_{};
  std::array<Bits, kRightLoads> right_{};
};

struct TileMemory {
  std::array<Slab<kTileRows>, 2> left;
  std::array<Slab<kTileColumns>, 2> right;
  std::array<Step, kBlockThreads> steps;
};

template <class Reference, class Factors>
FIRSTDIFF_DEVICE void add_up_tile(const Reference& op, const Context& context,
                                  SlabLoader<Reference, Factors> loader, bool has_rows,
                                  TileMemory& shared, ThreadSums& results) {
  const int64_t depth = op.size.depth;
  ThreadSums sums;
  for (int64_t start = 0; start < depth; start += kBlockThreads) {
    const auto count = static_cast<int>(math::min<int64_t>(depth - start, kBlockThreads));
    shared.steps[gpu::thread()] = op.step(context, start + math::min(gpu::thread(), count - 1));
    __syncthreads();
    // Two slabs take turns, so one barrier per slab is enough.
#pragma nounroll
    for (int k = 0; k < count + kTileDepth; k += kTileDepth) {
      const int turn = k / kTileDepth % 2;
      if (k < count) loader.fetch(&shared.steps[k], count - k);
      if (k > 0 && has_rows) sums.add(shared.left[1 - turn], shared.right[1 - turn]);
      if (k < count) loader.put(shared.left[turn], shared.right[turn]);
      __syncthreads();
    }
  }
  // The sums are copied, since the caller needs them in memory and the loop above in registers.
#pragma unroll
  for (int at = 0; at < kThreadRows * kThreadColumns; ++at) {
    results.totals[at] = sums.totals[at];
    results.squares[at] = sums.squares[at];
  }
}

/// Calls visit(position, total, squares) for each element of a tile, which one block works on.
template <class Reference, class Visit>
FIRSTDIFF_DEVICE void for_each_in_tile(const Reference& op, const Context& context, int64_t tile,
                                       const Visit& visit) {
  FIRSTDIFF_SHARED TileMemory shared;
  const ProductSize size = op.size;
  const int64_t down = math::divide_up(size.rows, kTileRows);
  const int64_t across = math::divide_up(size.columns, kTileColumns);
  const int64_t batch = tile / down / across;
  const int64_t m = tile % down * kTileRows;
  const int64_t n = tile / down % across * kTileColumns;
  const bool has_rows = m + ThreadSums::row(0) < size.rows;

  // Threads beyond the edge repeat the last row or column; their sums are dropped.
  TileLines lines;
#pragma unroll
  for (int i = 0; i < kLeftLoads; ++i)
    lines.rows[i] = op.row(context, batch, math::min(m + TileLines::row(i), size.rows - 1));
  lines.column =
      op.column(context, batch, math::min(n + gpu::thread() % kTileColumns, size.columns - 1));

  ThreadSums results;
  const auto add_up = [&]<class Factors>(const Factors& factors) __attribute__((always_inline)) {
    add_up_tile(op, context, SlabLoader<Reference, Factors>(op, context, factors, lines), has_rows,
                shared, results);
  };
  const DType dtype = context.input(Reference::kLeft).dtype;
  if (context.arithmetic.narrowing.way != Narrowing::kNone ||
      (dtype != DType::kFloat32 && !is_half(dtype))) {
    add_up(AnyFactors{context.arithmetic, dtype});
  } else if (dtype == DType::kFloat32) {
    add_up(Float32Factors{});
  } else {
    add_up(HalfFactors{dtype == DType::kBFloat16});
  }
#pragma nounroll
  for (int at = 0; at < kThreadRows * kThreadColumns; ++at) {
    const int64_t i = m + ThreadSums::row(at / kThreadColumns);
    const int64_t j = n + ThreadSums::column(at % kThreadColumns);
    if (i < size.rows && j < size.columns) {
      visit(op.position(batch, i, j), results.totals[at], results.squares[at]);
    }
  }
}

}  // namespace firstdiff
