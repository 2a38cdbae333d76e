// Dividing each line by its L1 or L2 norm.
#include "kernels/ops/line.h"
#include "kernels/shapes/op.h"

namespace firstdiff::ops::lp_normalize {

struct Reference {
  static constexpr const char* kModule = "lp_normalize";
  static constexpr int kStages = 1;
  enum Column { kTotal, kTotalSlack };

  int32_t axis = 0;
  bool squares = true;

  [[nodiscard]] int64_t table_rows(const Context& context, int /*stage*/) const {
    return line_count(context.input(0), axis);
  }

  [[nodiscard]] Row table_row(const Context& context, int /*stage*/, int64_t number) const {
    const Line line(context.input(0), axis, number);
    const Sum sum = sum_of(context.arithmetic, [&](const auto& visit) {
      for (int64_t i = 0; i < line.length; ++i) {
        visit(squares ? math::square(line[i].value) : magnitude(line[i].value));
      }
    });
    return {sum.total, sum.slack(context.arithmetic)};
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Operand& x = context.input(0);
    const int64_t number = line_place(x, axis, position).line;
    const double total = context.table(0, number, kTotal);
    if (total == 0) return {};
    const double y = x.real(x.at(position)) / (squares ? math::sqrt(total) : total);
    const double relative = context.table(0, number, kTotalSlack) / total / (squares ? 2 : 1);
    // A sum that leaves the range gives zeros, unless the library scales the line first.
    const FloatFormat& format = context.arithmetic.compute;
    return unspecified({y, context.arithmetic.slack(2 * magnitude(y)) + magnitude(y) * relative},
                       total > format.largest() || total < format.smallest_normal());
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature) {
  signature.expect_inputs(1, 1);
  const int64_t p = signature.integer("p", 2);
  if (p != 1 && p != 2) signature.reject("'p' is {}, but must be 1 or 2", p);
  return {Reference{signature.axis(signature.integer("axis", -1), signature.rank(0)), p == 2},
          signature.float_dtype(), signature.shape(0)};
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"lp_normalize", plan}}; }
#endif

}  // namespace firstdiff::ops::lp_normalize
