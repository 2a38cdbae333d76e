// The position of the largest or smallest element along an axis.
#include "kernels/ops/line.h"
#include "kernels/shapes/op.h"

namespace firstdiff::ops::arg_extreme {

enum class Kind { kMax, kMin };

struct Reference {
  static constexpr const char* kModule = "arg_extreme";

  Kind kind = Kind::kMax;
  int32_t axis = 0;
  bool last = false;

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Operand& x = context.input(0);
    const Line line(x, axis, position);
    int64_t best = 0;
    bool any_nan = false;
    for (int64_t i = 0; i < line.length; ++i) {
      any_nan |= is_nan(line[i].value);
      if (last ? !beats(x, line[best], line[i]) : beats(x, line[i], line[best])) best = i;
    }
    // An index is judged by the value that it points to.
    const int64_t chosen = context.judging ? context.under_test(position).integer : -1;
    if (chosen >= 0 && chosen < line.length && (any_nan || !beats(x, line[best], line[chosen]))) {
      best = chosen;
    }
    return exact_integer(best);
  }

 private:
  [[nodiscard]] bool beats(const Operand& x, const Estimate& a, const Estimate& b) const {
    if (is_nan(a.value)) return !is_nan(b.value);
    return kind == Kind::kMax ? is_less(x.dtype, b, a) : is_less(x.dtype, a, b);
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature, Kind kind) {
  signature.expect_inputs(1, 1);
  const int32_t axis = signature.axis(signature.integer("axis", 0), signature.rank(0));
  Shape shape = signature.shape(0);
  if (shape[axis] == 0) signature.reject("axis {} is empty", axis);
  shape[axis] = 1;
  if (!signature.flag("keepdims", true)) shape.erase(shape.begin() + axis);
  return {Reference{kind, axis, signature.flag("select_last_index")},
          {{{DType::kInt64, shape}, Role::kIndex}}};
}

}  // namespace

std::vector<OpDefinition> definitions() { return define_kinds({"arg_max", "arg_min"}, plan); }
#endif

}  // namespace firstdiff::ops::arg_extreme
