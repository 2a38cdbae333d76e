// The k largest or smallest elements along an axis, and their positions.
#include "kernels/ops/line.h"
#include "kernels/shapes/op.h"
#ifndef __CUDA_ARCH__
#include <numeric>
#endif

namespace firstdiff::ops::top_k {

struct Reference {
  static constexpr const char* kModule = "top_k";
  /// Each line has a row for the rank of each element, one for the index at each of the first k
  /// ranks, and one that says whether it holds a NaN.
  enum Stage { kRanks, kIndices, kAnyNan, kStages };

  int32_t axis = 0;
  int64_t k = 0;
  bool largest = true;
  bool sorted = true;
  int64_t jump = 1;  ///< Steps of this size, wrapping around, meet each element of a line once.

  [[nodiscard]] int64_t line_length(const Context& context) const {
    return context.result().span(axis, context.result().rank);
  }

  [[nodiscard]] int64_t table_rows(const Context& context, int stage) const {
    return line_count(context.input(0), axis) * rows_per_line(context, stage);
  }

  [[nodiscard]] Row table_row(const Context& context, int stage, int64_t row) const {
    const int64_t number = row / rows_per_line(context, stage);
    const int64_t place = row % rows_per_line(context, stage);
    const Line line(context.input(0), axis, number);
    if (stage == kRanks) return {static_cast<double>(rank_in(line, place, jump))};
    for (int64_t i = 0; i < line.length; ++i) {
      if (stage == kAnyNan && is_nan(line[i].value)) return {1};
      if (stage == kIndices &&
          context.table(kRanks, number * line.length + i, 0) == static_cast<double>(place)) {
        return {static_cast<double>(i)};
      }
    }
    return {};
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const auto [number, place] = line_place(context.result(), axis, position);
    const Line line(context.input(0), axis, number);
    const Line values(context.operands[context.inputs], axis, number);
    const Line indices(context.operands[context.inputs + 1], axis, number);
    // Unsorted results are compared with the sorted ones in the order of their values.
    const int64_t rank = context.judging && !sorted ? rank_in(values, place, 1) : place;
    const auto best = static_cast<int64_t>(context.table(kIndices, number * k + rank, 0));
    if (!context.judging) return context.output == 0 ? line[best] : exact_integer(best);

    // Libraries order a line with NaN in different ways, but all give elements of it.
    const bool any_nan = context.table(kAnyNan, number, 0) != 0;
    const int64_t chosen = indices[place].integer;
    const bool inside = chosen >= 0 && chosen < line.length;
    if (context.output == 0) return line[any_nan && inside ? chosen : best];

    // An index is judged by the value that it points to, but may be given only once.
    const DType dtype = line.tensor->dtype;
    bool right = inside && (any_nan || (!beats(dtype, line[best], line[chosen]) &&
                                        !beats(dtype, line[chosen], line[best])));
    for (int64_t i = 0; right && chosen != best && i < k; ++i) {
      right = i == place || indices[i].integer != chosen;
    }
    return exact_integer(right ? chosen : best);
  }

 private:
  [[nodiscard]] int64_t rows_per_line(const Context& context, int stage) const {
    if (stage == kRanks) return context.input(0).shape[axis];
    return stage == kIndices ? k : 1;
  }

  /// NaN counts as the largest value.
  [[nodiscard]] bool beats(DType dtype, const Estimate& a, const Estimate& b) const {
    const Estimate& high = largest ? a : b;
    const Estimate& low = largest ? b : a;
    return is_nan(high.value) ? !is_nan(low.value) : is_less(dtype, low, high);
  }

  /// The earlier of two ties comes first. Counting stops at k, which most elements soon reach.
  [[nodiscard]] int64_t rank_in(const Line& line, int64_t index, int64_t step) const {
    const DType dtype = line.tensor->dtype;
    const Estimate own = line[index];
    int64_t rank = 0;
    for (int64_t seen = 0, i = 0; seen < line.length && rank < k; ++seen) {
      const bool precedes = i < index ? !beats(dtype, own, line[i]) : beats(dtype, line[i], own);
      rank += precedes ? 1 : 0;
      i += i + step < line.length ? step : step - line.length;
    }
    return rank;
  }
};

#ifndef __CUDA_ARCH__
namespace {

/// The golden section spreads the steps evenly, so that sorted data is not the worst case.
int64_t jump_for(int64_t length) {
  auto jump = static_cast<int64_t>(0.618034 * static_cast<double>(length));
  while (std::gcd(jump, length) != 1) ++jump;
  return jump;
}

Plan plan(Signature& signature) {
  signature.expect_inputs(1, 1);
  const int32_t axis = signature.axis(signature.integer("axis", -1), signature.rank(0));
  Shape shape = signature.shape(0);
  const int64_t k = signature.integer("k");
  if (k < 0 || k > shape[axis]) {
    signature.reject("'k' is {}, but axis {} has {} elements", k, axis, shape[axis]);
  }
  const Reference reference{axis, k, signature.flag("largest", true),
                            signature.flag("sorted", true), jump_for(shape[axis])};
  shape[axis] = k;
  return {reference, {{{signature.dtype(), shape}}, {{DType::kInt64, shape}, Role::kIndex}}};
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"top_k", plan}}; }
#endif

}  // namespace firstdiff::ops::top_k
