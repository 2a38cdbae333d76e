// Running sums along an axis.
#include "kernels/ops/line.h"
#include "kernels/shapes/op.h"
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
  static constexpr int kStages = 1;  ///< The sums of whole blocks, so that long lines are fast.
  /// In a parallel scan, a block has at least this many terms, and a thread at most this many.
  static constexpr int64_t kScanBlock = 32;

  int32_t axis = 0;
  bool exclusive = false;
  bool reverse = false;
  int64_t block = 1;
  int64_t blocks = 0;  ///< The whole blocks in each line.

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
    for (int64_t i = 0; i < count / block; ++i)
      all.add(__builtin_bit_cast(Partial, context.row(0, number * blocks + i)));
    all.add(stretch(line, count - count % block, count));
    if (!is_float(context.result().dtype)) return exact_integer(static_cast<int64_t>(all.integer));
    if (!context.arithmetic.thorough) {
      const Sum sum{all.total, all.squares, count, all.peak};
      Estimate estimate = sum.estimate(context.arithmetic);
      if (context.arithmetic.shortcut == Shortcut::kStoredScan && count > 1 && is_finite(sum.total))
        allow_for_stored_scan(context, line, position, sum, estimate);
      return estimate;
    }
    const Sum sum = sum_of(context.arithmetic, [&](const auto& visit) {
      for (int64_t i = 0; i < count; ++i) visit(term(line, i).value);
    });
    return sum.estimate(context.arithmetic);
  }

 private:
  /// How far the output at `position` is from the one before it plus its own term, which is the
  /// last of `count`.
  [[nodiscard]] double jump_at(const Context& context, const Line& line, int64_t position,
                               int64_t count) const {
    const double before = context.under_test(position - step(context)).value;
    const double expected =
        round_to(context.arithmetic.result, before + term(line, count - 1).value);
    const double value = context.under_test(position).value;
    return value == expected ? 0 : magnitude(value - expected);
  }

  /// The distance from one output to the next in its line.
  [[nodiscard]] int64_t step(const Context& context) const {
    const int64_t inner = context.result().span(axis + 1, context.result().rank);
    return reverse ? -inner : inner;
  }

  /// docs/internals/referee.md derives this, under "Cumulative sums".
  void allow_for_stored_scan(const Context& context, const Line& line, int64_t position,
                             const Sum& sum, Estimate& estimate) const {
    const FloatFormat& format = context.arithmetic.result;
    // The sum of a stretch of terms is the difference of two partial sums.
    const double size = math::clamp(math::sqrt(sum.squares), sum.peak, 2 * sum.peak);
    const double jump = jump_at(context, line, position, sum.terms);
    const double error = magnitude(context.under_test(position).value - estimate.value);
    const double bound = bound_in_blocks(format, sum, size);
    if (2 * sum.peak + bound > format.largest() || (jump == 0 && !is_finite(error)))
      estimate.exemption = Exemption::kNonfinite;
    // A sequential sum can stall, so no bound fits it. It passes if its last step is right.
    if (jump == 0 && is_finite(error)) {
      estimate.allow_rounding(error);
    } else if (agrees_with_a_neighbour(context, line, position, sum.terms,
                                       size + bound / kNoiseMultiple)) {
      estimate.allow_rounding(bound);
    }
  }

  /// Neighbours share most of their roundings, except across the edge of a thread's or a block's
  /// terms. No element has an edge on both sides.
  [[nodiscard]] bool agrees_with_a_neighbour(const Context& context, const Line& line,
                                             int64_t position, int64_t count, double size) const {
    constexpr double kUnsharedSteps = 3;
    const FloatFormat& format = context.arithmetic.result;
    const double jump = jump_at(context, line, position, count);
    if (!is_finite(jump) || jump <= kUnsharedSteps * format.spacing(size)) return true;
    if (count + (exclusive ? 1 : 0) == line.length) {
      const bool starts_block = (count - 1) % kScanBlock == 0;
      return starts_block || jump <= kScanBlock / 2.0 * format.spacing(size);
    }
    const double next = jump_at(context, line, position + step(context), count + 1);
    return !is_finite(next) ||
           next <= kUnsharedSteps * format.spacing(size + magnitude(term(line, count).value));
  }

  /// The error of a scan in blocks, beyond the output's own rounding.
  static double bound_in_blocks(const FloatFormat& format, const Sum& sum, double size) {
    constexpr double kTreeLevels = 5;
    const auto count = static_cast<double>(sum.terms);
    const double blocks = count / kScanBlock;
    const double l2 = math::sqrt(sum.squares);
    // A rounding's RMS is 0.42 roundoffs of a partial sum, which is about 0.58 of the largest.
    const double noise = kNoiseMultiple / 4 * math::sqrt(kScanBlock + kTreeLevels * blocks) * size;
    // Blocks with nearly equal totals round the same way, by up to a step each.
    const double drift = 2 * blocks * math::max(0.0, magnitude(sum.total) - 3 * l2);
    return format.roundoff() * math::min((count - 2) * 2 * sum.peak, noise + drift);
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
