// The GPU kernels of one file of kernels/ops/, which FIRSTDIFF_OP_FILE and FIRSTDIFF_OP name. Each
// file is a module of its own, so that the driver compiles only the ops that a model uses.
#include "kernels/cuda/gpu_kernels/intrinsics.cuh"

#pragma clang force_cuda_host_device begin
#include "kernels/cuda/gpu_kernels/arguments.h"
#include FIRSTDIFF_OP_FILE
#pragma clang force_cuda_host_device end

#include "kernels/cuda/gpu_kernels/tile.cuh"

namespace firstdiff {
namespace {

using Op = ops::FIRSTDIFF_OP::Reference;

/// Calls the op out of line, so that the module holds one copy of it for the driver to compile.
struct NotInlined : Op {
  __attribute__((device, noinline)) Estimate element(const Context& context,
                                                     int64_t position) const {
    return Op::element(context, position);
  }
};

FIRSTDIFF_DEVICE const NotInlined& op_of(const OpArguments& arguments) {
  return *static_cast<const NotInlined*>(arguments.reference);
}

/// A thread's share of the ErrorStatistics. Every thread of a block must make and finish one.
class Counter {
 public:
  FIRSTDIFF_DEVICE explicit Counter(OpArguments& arguments) : arguments_(arguments) {
    if (gpu::thread() < kBins) histogram()[gpu::thread()] = 0;
    __syncthreads();
  }

  FIRSTDIFF_DEVICE void add(const ElementVerdict& verdict, int64_t position) {
    extremes_.add(verdict, position);
    __atomic_fetch_add(&histogram()[verdict.bin], 1, __ATOMIC_RELAXED);
    if (!verdict.right && arguments_.failures != nullptr) {
      __atomic_fetch_or(&arguments_.failures[position / 32], 1U << (position % 32),
                        __ATOMIC_RELAXED);
    }
  }

  FIRSTDIFF_DEVICE void finish() {
    __syncthreads();
    ErrorStatistics& statistics = arguments_.results.statistics;
    if (gpu::thread() < kBins)
      gpu::atomic_add(statistics.histogram[gpu::thread()], histogram()[gpu::thread()]);
    gpu::atomic_add(statistics.extremes.failing, extremes_.failing);
    gpu::atomic_max(statistics.extremes.first_failing, extremes_.first_failing);
    gpu::atomic_max(statistics.extremes.worst_failing, extremes_.worst_failing);
    gpu::atomic_max(statistics.extremes.first_nonfinite, extremes_.first_nonfinite);
    gpu::atomic_max(statistics.extremes.first_invalid, extremes_.first_invalid);
    gpu::atomic_max(statistics.extremes.first_unspecified, extremes_.first_unspecified);
    gpu::atomic_max(statistics.extremes.noisiest, extremes_.noisiest);
  }

 private:
  FIRSTDIFF_DEVICE static std::array<uint32_t, kBins>& histogram() {
    FIRSTDIFF_SHARED std::array<uint32_t, kBins> bins;
    return bins;
  }

  OpArguments& arguments_;
  Extremes extremes_;
};

template <class Body>
FIRSTDIFF_DEVICE void for_each_in(const Batch& batch, const Body& body) {
  gpu::for_each(batch.count, [&](int64_t i) { body(batch.first + i); });
}

template <class Reference>
FIRSTDIFF_DEVICE void fill_table(const Reference& op, const Context& context, int stage,
                                 const Batch& batch) {
  if constexpr (Staged<Reference>) {
    const Operand& table = context.operands[context.inputs + context.outputs + stage];
    for_each_in(batch, [&](int64_t row) {
      static_cast<Row*>(table.data)[row - table.begin] = op.table_row(context, stage, row);
    });
  }
}

template <class Reference>
FIRSTDIFF_DEVICE void judge_or_defer(const Reference& op, OpArguments& arguments, Counter& counter,
                                     int64_t position, double total, double squares) {
  const Context& context = arguments.context;
  auto [verdict, is_doubtful] = judge_by_sums(op, context, position, total, squares);
  if (is_doubtful) {
    const int64_t place = __atomic_fetch_add(&arguments.results.doubtful, 1, __ATOMIC_RELAXED);
    if (place < arguments.doubtful.room) {
      arguments.doubtful.positions[place] = position;
      return;
    }
    verdict = judge_element(context, op.element(context, position), position);
  }
  counter.add(verdict, position);
}

template <class Reference>
FIRSTDIFF_DEVICE void judge_product(const Reference& op, OpArguments& arguments) {
  if constexpr (Product<Reference>) {
    Counter counter(arguments);
    const auto visit = [&](int64_t position, double total, double squares) {
      judge_or_defer(op, arguments, counter, position, total, squares);
    };
    for_each_in_tile(op, arguments.context, arguments.batch.first + gpu::block(), visit);
    counter.finish();
  }
}

/// The batch counts the product's elements by batch, row and column.
template <class Reference>
FIRSTDIFF_DEVICE void judge_by_warps(const Reference& op, OpArguments& arguments) {
  if constexpr (Product<Reference>) {
    const Context& context = arguments.context;
    const Operand& left = context.input(Reference::kLeft);
    const Operand& right = context.input(Reference::kRight);
    Counter counter(arguments);
    gpu::for_each(arguments.batch.count * kWarpThreads, [&](int64_t i) {
      const int64_t element = arguments.batch.first + i / kWarpThreads;
      const int64_t n = element % op.size.columns;
      const int64_t m = element / op.size.columns % op.size.rows;
      const int64_t batch = element / op.size.columns / op.size.rows;
      const int64_t row = op.row(context, batch, m);
      const Cursor column = op.column(context, batch, n);
      double total = 0;
      double squares = 0;
      for (int64_t k = i % kWarpThreads; k < op.size.depth; k += kWarpThreads) {
        const Step step = op.step(context, k);
        const double term = factor(context, left, row + step.left) *
                            factor(context, right, op.locate(column, step));
        total += term;
        squares += term * term;
      }
      total = gpu::warp_sum(total);
      squares = gpu::warp_sum(squares);
      if (i % kWarpThreads == 0)
        judge_or_defer(op, arguments, counter, op.position(batch, m, n), total, squares);
    });
    counter.finish();
  }
}

}  // namespace

FIRSTDIFF_KERNEL void compute_stage(const OpArguments* __restrict arguments) {
  fill_table(op_of(*arguments), arguments->context, arguments->stage, arguments->batch);
}

FIRSTDIFF_KERNEL void compute(const OpArguments* __restrict arguments) {
  const Operand& to = arguments->context.result();
  for_each_in(arguments->batch, [&](int64_t position) {
    const Estimate estimate = op_of(*arguments).element(arguments->context, position);
    store_bits(to.data, to.dtype, to.at(position), encode(to.dtype, estimate));
  });
}

/// If there is a list of doubtful elements, the batch counts those.
FIRSTDIFF_KERNEL void judge(OpArguments* arguments) {
  const Context& context = arguments->context;
  const int64_t* listed = arguments->doubtful.positions;
  Counter counter(*arguments);
  for_each_in(arguments->batch, [&](int64_t i) {
    const int64_t position = listed == nullptr ? i : listed[i];
    counter.add(judge_element(context, op_of(*arguments).element(context, position), position),
                position);
  });
  counter.finish();
}

/// One warp per element, for a product with long sums and too few rows or columns for tiles.
FIRSTDIFF_KERNEL void judge_thin(OpArguments* arguments) {
  judge_by_warps(op_of(*arguments), *arguments);
}

/// One block per tile.
FIRSTDIFF_LARGE_KERNEL void judge_tiles(OpArguments* arguments) {
  judge_product(op_of(*arguments), *arguments);
}

}  // namespace firstdiff
