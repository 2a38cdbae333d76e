#include "kernels/cpu/tiles.h"

#include <cblas.h>

#include <algorithm>
#include <memory>

#include "base/parallel.h"

namespace firstdiff {
namespace {

constexpr int kTile = 256;

/// Holds a tile of both factors, each with its depth contiguous, and their product.
template <class Real>
struct Panels {
  std::vector<Real> left = std::vector<Real>(size_t{kTile} * kTile);
  std::vector<Real> right = left;
  std::vector<Real> product = left;

  void multiply(int rows, int columns, int depth, bool first) {
    const auto gemm =
        std::get < std::is_same_v<Real, float> ? 0 : 1 > (std::pair(&cblas_sgemm, &cblas_dgemm));
    gemm(CblasRowMajor, CblasNoTrans, CblasTrans, rows, columns, depth, 1, left.data(), depth,
         right.data(), depth, first ? 0 : 1, product.data(), columns);
  }
};

template <class Real, class Hooks>
class TileWorker {
 public:
  TileWorker(const Invocation& invocation, const Hooks& hooks, bool with_squares)
      : hooks_(hooks),
        op_(invocation.reference.data()),
        context_(invocation.context()),
        size_(hooks_.size(op_)),
        squares_(with_squares ? std::make_unique<Panels<float>>() : nullptr) {}

  void run(int64_t batch, int64_t m, int64_t n, const TileVisitor& visit, int slot) {
    const auto up_to = [](int64_t rest) {
      return static_cast<int>(std::min<int64_t>(rest, kTile));
    };
    const int rows = up_to(size_.rows - m);
    const int columns = up_to(size_.columns - n);
    for (int64_t k = 0; k < size_.depth; k += kTile) {
      const int depth = up_to(size_.depth - k);
      pack(hooks_, batch, m, n, k, {1, rows, columns, depth});
      values_.multiply(rows, columns, depth, k == 0);
      if (!squares_) continue;
      const auto squared = [](Real x) { return static_cast<float>(x * x); };
      std::transform(values_.left.data(), values_.left.data() + int64_t{rows} * depth,
                     squares_->left.data(), squared);
      std::transform(values_.right.data(), values_.right.data() + int64_t{columns} * depth,
                     squares_->right.data(), squared);
      squares_->multiply(rows, columns, depth, k == 0);
    }
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < columns; ++j) {
        const int at = i * columns + j;
        visit(hooks_.position(op_, batch, m + i, n + j), values_.product[at],
              squares_ ? squares_->product[at] : 0, slot);
      }
    }
  }

 private:
  void pack(const Kernel::ProductHooks& hooks, int64_t batch, int64_t m, int64_t n, int64_t k,
            const ProductSize& tile) {
    for (int64_t i = 0; i < tile.depth; ++i) steps_[i] = hooks.step(op_, context_, k + i);
    for (int64_t row = 0; row < tile.rows; ++row) {
      const int64_t start = hooks.row(op_, context_, batch, m + row);
      for (int64_t i = 0; i < tile.depth; ++i) offsets_[i] = start + steps_[i].left;
      gather(context_.input(hooks.left), tile.depth, &values_.left[row * tile.depth]);
    }
    for (int64_t column = 0; column < tile.columns; ++column) {
      hooks.locate(op_, context_, batch, n + column, steps_.data(), tile.depth, offsets_.data());
      gather(context_.input(hooks.right), tile.depth, &values_.right[column * tile.depth]);
    }
  }

  void pack(const Kernel::CodedHooks& hooks, int64_t batch, int64_t m, int64_t n, int64_t k,
            const ProductSize& tile) {
    for (int64_t i = 0; i < tile.rows; ++i)
      hooks.left(op_, context_, batch, m + i, k, tile.depth, &values_.left[i * tile.depth]);
    for (int64_t i = 0; i < tile.columns; ++i)
      hooks.right(op_, context_, batch, n + i, k, tile.depth, &values_.right[i * tile.depth]);
  }

  void gather(const Operand& from, int64_t count, Real* to) const {
    if (from.dtype == DType::kFloat32 && context_.arithmetic.narrowing.way == Narrowing::kNone) {
      const auto* data = static_cast<const float*>(from.data);
      for (int64_t i = 0; i < count; ++i) to[i] = offsets_[i] < 0 ? 0 : data[offsets_[i]];
    } else {
      for (int64_t i = 0; i < count; ++i)
        to[i] = static_cast<Real>(factor(context_, from, offsets_[i]));
    }
  }

  const Hooks& hooks_;
  const void* op_;
  Context context_;
  ProductSize size_;
  Panels<Real> values_;
  std::unique_ptr<Panels<float>> squares_;
  std::array<Step, kTile> steps_{};
  std::array<int64_t, kTile> offsets_{};
};

template <class Real, class Hooks>
void run_tiles(const Invocation& invocation, const Hooks& hooks, bool with_squares,
               const TileVisitor& visit) {
  openblas_set_num_threads(1);
  const ProductSize size = hooks.size(invocation.reference.data());
  const int64_t down = math::divide_up(size.rows, kTile);
  const int64_t across = math::divide_up(size.columns, kTile);
  std::vector<std::unique_ptr<TileWorker<Real, Hooks>>> workers(
      static_cast<size_t>(thread_count()));
  parallel_for(size.batches * down * across, [&](int64_t tile, int slot) {
    auto& worker = workers[slot];
    if (!worker)
      worker = std::make_unique<TileWorker<Real, Hooks>>(invocation, hooks, with_squares);
    worker->run(tile / down / across, tile % down * kTile, tile / down % across * kTile, visit,
                slot);
  });
}

}  // namespace

void multiply_in_tiles(const Invocation& invocation, TileMode mode, const TileVisitor& visit) {
  const Kernel::ProductHooks& hooks = *invocation.kernel->product;
  if (mode == TileMode::kFloat32) {
    run_tiles<float>(invocation, hooks, false, visit);
  } else {
    run_tiles<double>(invocation, hooks, mode == TileMode::kFloat64WithSquares, visit);
  }
}

void multiply_coded_in_tiles(const Invocation& invocation, bool with_squares,
                             const TileVisitor& visit) {
  run_tiles<double>(invocation, *invocation.kernel->coded, with_squares, visit);
}

}  // namespace firstdiff
