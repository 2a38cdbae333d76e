// The k largest or smallest elements along an axis, and their positions.
#include "kernels/op.h"
#include "kernels/ops/line.h"

namespace firstdiff::ops::top_k {

struct Reference {
  static constexpr const char* kModule = "top_k";
  static constexpr int kStages = 1;  ///< A row for each line and rank.
  enum Column { kIndex, kAnyNan };

  int32_t axis = 0;
  int64_t k = 0;
  bool largest = true;
  bool sorted = true;

  [[nodiscard]] int64_t table_rows(const Context& context, int /*stage*/) const {
    return line_count(context.input(0), axis) * k;
  }

  /// Quickselect without moving anything: the range between two elements narrows with each pass.
  [[nodiscard]] Row table_row(const Context& context, int /*stage*/, int64_t row) const {
    const Line line(context.input(0), axis, row / k);
    int64_t after = -1;
    int64_t before = -1;
    int64_t pivot = 0;
    // Each pass rules out its pivot. The limit holds even if faulty memory changes the values.
    for (int64_t pass = 0; pass < line.length; ++pass) {
      const int64_t rank = rank_in(line, pivot);
      if (rank == row % k) break;
      (rank < row % k ? after : before) = pivot;
      pivot = any_between(line, after, before);
    }
    bool any_nan = false;
    for (int64_t i = 0; i < line.length; ++i) any_nan |= is_nan(line[i].value);
    return {static_cast<double>(pivot), any_nan ? 1.0 : 0.0};
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const auto [number, place] = line_place(context.result(), axis, position);
    const Line line(context.input(0), axis, number);
    // Unsorted results are held against the sorted ones in the order of their values.
    const int64_t rank = context.judging && !sorted
                             ? rank_in(Line(context.operands[context.inputs], axis, number), place)
                             : place;
    const auto best = static_cast<int64_t>(context.table(0, number * k + rank, kIndex));
    const bool any_nan = context.table(0, number * k + rank, kAnyNan) != 0;
    if (context.output == 0) return unspecified(line[best], any_nan);
    if (!context.judging) return exact_integer(best);

    // An index is judged by the value that it points to, but may be given only once.
    const Line indices(context.result(), axis, number);
    const int64_t chosen = indices[place].integer;
    bool right = chosen >= 0 && chosen < line.length &&
                 (any_nan || (!beats(line, best, chosen) && !beats(line, chosen, best)));
    for (int64_t i = 0; right && chosen != best && i < k; ++i) {
      right = i == place || indices[i].integer != chosen;
    }
    return exact_integer(right ? chosen : best);
  }

 private:
  /// NaN counts as the largest value.
  [[nodiscard]] bool beats(const Line& line, int64_t a, int64_t b) const {
    const Estimate high = line[largest ? a : b];
    const Estimate low = line[largest ? b : a];
    return is_nan(high.value) ? !is_nan(low.value) : is_less(line.tensor->dtype, low, high);
  }

  [[nodiscard]] bool precedes(const Line& line, int64_t a, int64_t b) const {
    return a < b ? !beats(line, b, a) : beats(line, a, b);
  }

  [[nodiscard]] int64_t rank_in(const Line& line, int64_t index) const {
    int64_t rank = 0;
    for (int64_t i = 0; i < line.length; ++i) rank += precedes(line, i, index) ? 1 : 0;
    return rank;
  }

  /// A bound of -1 is open. The search jumps around, so that sorted data is not the worst case.
  [[nodiscard]] int64_t any_between(const Line& line, int64_t after, int64_t before) const {
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15U;
    int64_t found = 0;
    uint64_t priority = ~uint64_t{0};
    for (int64_t i = 0; i < line.length; ++i) {
      const uint64_t mine = static_cast<uint64_t>(i) * kGoldenRatio;
      if (mine <= priority && (after < 0 || precedes(line, after, i)) &&
          (before < 0 || precedes(line, i, before))) {
        found = i;
        priority = mine;
      }
    }
    return found;
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature) {
  signature.expect_inputs(1, 1);
  const int32_t axis = signature.axis(signature.integer("axis", -1), signature.rank(0));
  Shape shape = signature.shape(0);
  const int64_t k = signature.integer("k");
  if (k < 0 || k > shape[axis]) {
    signature.reject("'k' is {}, but axis {} has {} elements", k, axis, shape[axis]);
  }
  shape[axis] = k;
  return {Reference{axis, k, signature.flag("largest", true), signature.flag("sorted", true)},
          {{{signature.dtype(), shape}}, {{DType::kInt64, shape}, Role::kIndex}}};
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"top_k", plan}}; }
#endif

}  // namespace firstdiff::ops::top_k
