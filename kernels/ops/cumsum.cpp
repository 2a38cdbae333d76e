// Running sums along an axis.
#include "kernels/op.h"
#include "kernels/ops/line.h"
#ifndef __CUDA_ARCH__
#include "kernels/ops/out_dtype.h"
#endif

namespace firstdiff::ops::cumsum {

struct Partial {
  double total = 0;
  double squares = 0;
  uint64_t integer = 0;  ///< Wraps around.
  double peak = 0;       ///< The largest of the sums that it has passed through.

  void add(const Partial& next) {
    peak = math::max(peak, magnitude(total) + next.peak);
    total += next.total;
    squares += next.squares;
    integer += next.integer;
  }
};

struct Reference {
  static constexpr const char* kModule = "cumsum";
  static constexpr int kStages = 1;  ///< Sums of whole blocks, which keep long lines affordable.

  int32_t axis = 0;
  bool exclusive = false;
  bool reverse = false;
  int64_t block = 1;
  int64_t blocks = 0;  ///< In each line.

  [[nodiscard]] int64_t table_rows(const Context& context, int /*stage*/) const {
    return line_count(context.input(0), axis) * blocks;
  }

  [[nodiscard]] Row table_row(const Context& context, int /*stage*/, int64_t row) const {
    const int64_t first = row % blocks * block;
    return __builtin_bit_cast(
        Row, stretch(Line(context.input(0), axis, row / blocks), first, first + block));
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const auto [number, place] = line_place(context.input(0), axis, position);
    const Line line(context.input(0), axis, number);
    const int64_t count = (reverse ? line.length - 1 - place : place) + (exclusive ? 0 : 1);
    Partial all;
    for (int64_t i = 0; i < count / block; ++i) {
      Row row{};
      for (int column = 0; column < kRowWidth; ++column) {
        row[column] = context.table(0, number * blocks + i, column);
      }
      all.add(__builtin_bit_cast(Partial, row));
    }
    all.add(stretch(line, count - count % block, count));
    if (!is_float(context.result().dtype)) return exact_integer(static_cast<int64_t>(all.integer));
    if (!context.arithmetic.thorough) {
      const Sum sum{all.total, all.squares, count, all.peak};
      Estimate estimate = sum.estimate(context.arithmetic);
      if (context.arithmetic.shortcut == Shortcut::kStoredScan && count > 1) {
        allow_for_blocks(context.arithmetic.result, sum, estimate);
        allow_for_order(context, position, term(line, count - 1).value, estimate);
      }
      return estimate;
    }
    const Sum sum = sum_of(context.arithmetic, [&](const auto& visit) {
      for (int64_t i = 0; i < count; ++i) visit(term(line, i).value);
    });
    return sum.estimate(context.arithmetic);
  }

 private:
  /// Threads add up to 32 terms in a row, or in a tree, and the totals of such blocks are added one
  /// after another. Each addition is rounded to `format`; the last is the output's own rounding.
  static void allow_for_blocks(const FloatFormat& format, const Sum& sum, Estimate& estimate) {
    constexpr double kBlock = 32;
    const auto count = static_cast<double>(sum.terms);
    const double chain = count / kBlock;
    const double stores = math::min(count - 2, kBlock + chain);
    const double l2 = math::sqrt(sum.squares);
    const double size = math::max(sum.peak, l2);
    // A rounding's RMS is 0.42 roundoffs of a partial sum, which is about 0.58 of the largest.
    const double noise = kNoiseMultiple / 4 * math::sqrt(stores) * size;
    // Blocks with nearly equal totals round the same way.
    const double trend = math::max(0.0, magnitude(sum.total) - 3 * l2);
    const double worst = (count - 2) * math::sqrt(count) * l2;
    estimate.allow_rounding(format.roundoff() * math::min(worst, noise + chain / 2 * trend));
    if (2 * sum.peak + estimate.slack > format.largest()) estimate.leeway = Leeway::kNonfinite;
  }

  /// One thread may also add a whole line in order. Such a sum can stall, so no bound would leave
  /// anything to judge, but each output is then just the one before it plus the next term.
  void allow_for_order(const Context& context, int64_t position, double next,
                       Estimate& estimate) const {
    const Operand& y = context.result();
    const int64_t step = y.span(axis + 1, y.rank);
    const double before = context.under_test(reverse ? position + step : position - step).value;
    const double value = context.under_test(position).value;
    if (value != round_to(context.arithmetic.result, before + next)) return;
    if (is_finite(value)) {
      estimate.allow_rounding(
          math::max(0.0, magnitude(value - estimate.value) - estimate.slack / 2));
    } else {
      estimate.leeway = Leeway::kNonfinite;
    }
  }

  [[nodiscard]] Estimate term(const Line& line, int64_t i) const {
    return line[reverse ? line.length - 1 - i : i];
  }

  [[nodiscard]] Partial stretch(const Line& line, int64_t first, int64_t end) const {
    Partial partial;
    for (int64_t i = first; i < end; ++i) {
      const Estimate x = term(line, i);
      partial.add(
          {x.value, x.value * x.value, static_cast<uint64_t>(x.integer), magnitude(x.value)});
    }
    return partial;
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature) {
  signature.expect_inputs(1, 1);
  const DType dtype = widened_dtype(signature);
  if (dtype == DType::kBool) signature.reject("it needs numbers");
  const int32_t axis = signature.axis(signature.integer("axis", 0), signature.rank(0));
  const int64_t length = signature.input(0).shape[axis];
  const int64_t block = 16 + static_cast<int64_t>(math::sqrt(static_cast<double>(length)));
  Plan result(Reference{axis, signature.flag("exclusive"), signature.flag("reverse"), block,
                        length / block},
              dtype, signature.shape(0));
  result.scans = true;
  return result;
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"cumsum", plan}}; }
#endif

}  // namespace firstdiff::ops::cumsum
