// Ops that choose between two values by position: triangles and one-hot vectors.
#include "kernels/ops/line.h"
#include "kernels/shapes/op.h"

namespace firstdiff::ops::pattern {

enum class Kind { kUpper, kLower, kOneHot };

struct Reference {
  static constexpr const char* kModule = "pattern";

  Kind kind = Kind::kUpper;
  int64_t diagonal = 0;
  int32_t axis = 0;

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Operand& x = context.input(0);
    if (kind == Kind::kOneHot) {
      const auto [number, place] = line_place(context.result(), axis, position);
      const Estimate given = copy_of(x, x.at(number));
      const double index = math::trunc(given.value);
      const auto depth = static_cast<double>(context.result().shape[axis]);
      const bool hot = (index < 0 ? index + depth : index) == static_cast<double>(place);
      return copy_of(context.input(1), context.input(1).at(hot ? 1 : 0));
    }
    const int64_t columns = x.shape[x.rank - 1];
    const int64_t above = position % columns - position / columns % x.shape[x.rank - 2];
    const bool kept = kind == Kind::kUpper ? above >= diagonal : above <= diagonal;
    return kept ? copy_of(x, x.at(position)) : Estimate{};
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan trilu(Signature& signature) {
  signature.expect_inputs(1, 1);
  if (signature.rank(0) < 2) signature.reject("it needs matrices");
  return {Reference{signature.flag("upper", true) ? Kind::kUpper : Kind::kLower,
                    signature.integer("k", 0)},
          signature.dtype(), signature.shape(0)};
}

Plan one_hot(Signature& signature) {
  signature.expect_inputs(2, 2);
  if (signature.input(1).count() != 2) signature.reject("it needs two values: off and on");
  const int32_t axis = signature.axis(signature.integer("axis", -1), signature.rank(0) + 1);
  Shape shape = signature.shape(0);
  shape.insert(shape.begin() + axis, signature.integers("depth", 1, 0).front());
  return {Reference{.kind = Kind::kOneHot, .axis = axis}, signature.dtype(1), shape};
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"trilu", trilu}, {"one_hot", one_hot}}; }
#endif

}  // namespace firstdiff::ops::pattern
