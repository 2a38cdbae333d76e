// One tile of a product (kernels/reference/product.h): sums in float64, squares in float32.
#pragma once

#include "kernels/cuda/own/arguments.h"
#include "kernels/cuda/own/intrinsics.cuh"

namespace firstdiff {

constexpr int kTileDepth = 8;
constexpr int kThreadRows = 8;
constexpr int kThreadColumns = 4;
constexpr int kThreadsAcross = kTileColumns / kThreadColumns;
constexpr int kLeftLoads = kTileRows * kTileDepth / kBlockThreads;
constexpr int kRightLoads = kTileColumns * kTileDepth / kBlockThreads;

/// A slab of one factor in shared memory.
template <int kWidth>
struct alignas(16) Slab {
  std::array<std::array<double, kWidth>, kTileDepth> values;
  std::array<std::array<float, kWidth>, kTileDepth> squares;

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

/// The elements of both factors that one thread brings into a slab. They are fetched as raw bits a
/// slab ahead, so that the wait for memory overlaps the arithmetic.
template <class Reference>
class SlabLoader {
 public:
  FIRSTDIFF_DEVICE SlabLoader(const Reference& op, const Context& context, int64_t batch, int64_t m,
                              int64_t n)
      : op_(op),
        arithmetic_(context.arithmetic),
        left_data_(context.input(Reference::kLeft).data),
        right_data_(context.input(Reference::kRight).data),
        dtype_(context.input(Reference::kLeft).dtype),
        // Threads beyond the edge repeat the last row or column; their sums are dropped.
        row_(op.row(context, batch, math::min(m + gpu::thread() % kTileRows, op.size.rows - 1))),
        cursor_(op.column(context, batch,
                          math::min(n + gpu::thread() % kTileColumns, op.size.columns - 1))) {}

  /// Steps from `count` on lie beyond the depth.
  FIRSTDIFF_DEVICE void fetch(const Step* steps, int64_t count) {
#pragma unroll
    for (int i = 0; i < kLeftLoads; ++i) {
      left_[i] = load(left_data_, left_depth(i) < count ? row_ + steps[left_depth(i)].left : -1);
    }
#pragma unroll
    for (int i = 0; i < kRightLoads; ++i) {
      right_[i] = load(right_data_,
                       right_depth(i) < count ? op_.locate(cursor_, steps[right_depth(i)]) : -1);
    }
  }

  FIRSTDIFF_DEVICE void put(Slab<kTileRows>& left, Slab<kTileColumns>& right) const {
#pragma unroll
    for (int i = 0; i < kLeftLoads; ++i)
      left.put(left_depth(i), gpu::thread() % kTileRows, value(left_[i]));
#pragma unroll
    for (int i = 0; i < kRightLoads; ++i) {
      right.put(right_depth(i), gpu::thread() % kTileColumns, value(right_[i]));
    }
  }

 private:
  FIRSTDIFF_DEVICE static int left_depth(int i) {
    return gpu::thread() / kTileRows * kLeftLoads + i;
  }
  FIRSTDIFF_DEVICE static int right_depth(int i) {
    return gpu::thread() / kTileColumns * kRightLoads + i;
  }

  FIRSTDIFF_DEVICE uint64_t load(const void* data, int64_t offset) const {
    if (offset < 0) return 0;
    if (dtype_ == DType::kFloat32) return static_cast<const uint32_t*>(data)[offset];
    if (dtype_ == DType::kFloat64) return static_cast<const uint64_t*>(data)[offset];
    return static_cast<const uint16_t*>(data)[offset];
  }

  FIRSTDIFF_DEVICE double value(uint64_t bits) const {
    if (plain_) return decode(DType::kFloat32, bits);
    return arithmetic_.narrowed(decode(dtype_, bits));
  }

  const Reference op_;
  const Arithmetic& arithmetic_;
  const void* left_data_;
  const void* right_data_;
  DType dtype_;
  bool plain_ = dtype_ == DType::kFloat32 && arithmetic_.narrowing == Narrowing::kNone;
  int64_t row_;
  Cursor cursor_;
  std::array<uint64_t, kLeftLoads> left_{};
  std::array<uint64_t, kRightLoads> right_{};
};

/// Calls visit(position, total, squares) for each element of this block's tile.
template <class Reference, class Visit>
FIRSTDIFF_DEVICE void for_each_in_tile(const Reference& op, const Context& context,
                                       const Visit& visit) {
  FIRSTDIFF_SHARED std::array<Slab<kTileRows>, 2> left;
  FIRSTDIFF_SHARED std::array<Slab<kTileColumns>, 2> right;
  FIRSTDIFF_SHARED std::array<Step, kBlockThreads> steps;
  const ProductSize size = op.size;
  const int64_t down = math::divide_up(size.rows, kTileRows);
  const int64_t across = math::divide_up(size.columns, kTileColumns);
  const int64_t batch = gpu::block() / down / across;
  const int64_t m = gpu::block() % down * kTileRows;
  const int64_t n = gpu::block() / down % across * kTileColumns;
  const bool has_rows = m + ThreadSums::row(0) < size.rows;

  SlabLoader<Reference> loader(op, context, batch, m, n);
  ThreadSums sums;
  for (int64_t start = 0; start < size.depth; start += kBlockThreads) {
    const auto count = static_cast<int>(math::min<int64_t>(size.depth - start, kBlockThreads));
    __syncthreads();
    if (gpu::thread() < count) steps[gpu::thread()] = op.step(context, start + gpu::thread());
    __syncthreads();
    // Two slabs take turns, so one barrier per slab is enough.
#pragma nounroll
    for (int k = 0; k < count + kTileDepth; k += kTileDepth) {
      const int turn = k / kTileDepth % 2;
      if (k < count) loader.fetch(&steps[k], count - k);
      if (k > 0 && has_rows) sums.add(left[1 - turn], right[1 - turn]);
      if (k < count) loader.put(left[turn], right[turn]);
      __syncthreads();
    }
  }

  // The loop below needs them in memory, and the one above in registers.
  ThreadSums results;
#pragma unroll
  for (int at = 0; at < kThreadRows * kThreadColumns; ++at) {
    results.totals[at] = sums.totals[at];
    results.squares[at] = sums.squares[at];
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
