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
      return Sum{all.total, all.squares, count, all.peak}.estimate(context.arithmetic);
    }
    const Sum sum = sum_of(context.arithmetic, [&](const auto& visit) {
      for (int64_t i = 0; i < count; ++i) visit(term(line, i).value);
    });
    return sum.estimate(context.arithmetic);
  }

 private:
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
  return {Reference{axis, signature.flag("exclusive"), signature.flag("reverse"), block,
                    length / block},
          dtype, signature.shape(0)};
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"cumsum", plan}}; }
#endif

}  // namespace firstdiff::ops::cumsum
