// A 1 at the first maximum of each line, and zeros elsewhere.
#include "kernels/shapes/op.h"

namespace firstdiff::ops::hardmax {

struct Reference {
  static constexpr const char* kModule = "hardmax";
  static constexpr int kStages = 1;
  enum Column { kFirstMaximum, kHasNaN };

  int64_t length = 0;
  int64_t inner = 0;  ///< Positions between neighbours in a line.

  [[nodiscard]] int64_t table_rows(const Context& context, int /*stage*/) const {
    return length == 0 ? 0 : context.input(0).size / length;
  }

  [[nodiscard]] Row table_row(const Context& context, int /*stage*/, int64_t line) const {
    const int64_t start = line / inner * length * inner + line % inner;
    Row row{};
    double maximum = -kInfinity;
    for (int64_t i = 0; i < length; ++i) {
      const double x = context.value(0, start + i * inner);
      if (is_nan(x)) row[kHasNaN] = 1;
      if (x > maximum) row[kFirstMaximum] = static_cast<double>(i);
      maximum = math::max(maximum, x);
    }
    return row;
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Row line = context.row(0, position / inner / length * inner + position % inner);
    return unspecified(truth(to_integer(line[kFirstMaximum]) == position / inner % length),
                       line[kHasNaN] != 0);
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature) {
  signature.expect_inputs(1, 1);
  const Operand x = operand_of(signature.input(0));
  const int32_t axis = signature.axis(signature.integer("axis", -1), x.rank);
  const int32_t end = signature.flag("flatten") ? x.rank : axis + 1;
  return {Reference{x.span(axis, end), x.span(end, x.rank)}, signature.float_dtype(), shape_of(x)};
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"hardmax", plan}}; }
#endif

}  // namespace firstdiff::ops::hardmax
