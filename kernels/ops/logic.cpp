// Comparisons, tests and selection. They are exact in the operands' own dtype.
#include "kernels/shapes/op.h"

namespace firstdiff::ops::logic {

enum class Kind {
  kNot,
  kIsNan,
  kIsInf,
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kAnd,
  kOr,
  kXor,
  kWhere,
};

struct Reference {
  static constexpr const char* kModule = "logic";

  Kind kind = Kind::kNot;
  bool detect_negative = true;
  bool detect_positive = true;

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Estimate a = context.broadcast(0, position);
    if (kind == Kind::kWhere) return context.broadcast(a.value != 0 ? 1 : 2, position);
    const Estimate b = context.has(1) ? context.broadcast(1, position) : Estimate{};
    return truth(holds(context.input(0).dtype, a, b));
  }

 private:
  [[nodiscard]] bool holds(DType dtype, const Estimate& a, const Estimate& b) const {
    const bool equal = is_float(dtype) ? a.value == b.value : a.integer == b.integer;
    switch (kind) {
      case Kind::kNot: return a.value == 0;
      case Kind::kIsNan: return is_nan(a.value);
      case Kind::kIsInf:
        return (detect_positive && a.value == kInfinity) ||
               (detect_negative && a.value == -kInfinity);
      case Kind::kEqual: return equal;
      case Kind::kNotEqual: return !equal;
      case Kind::kLess: return is_less(dtype, a, b);
      case Kind::kLessEqual: return equal || is_less(dtype, a, b);
      case Kind::kGreater: return is_less(dtype, b, a);
      case Kind::kGreaterEqual: return equal || is_less(dtype, b, a);
      case Kind::kAnd: return a.value != 0 && b.value != 0;
      case Kind::kOr: return a.value != 0 || b.value != 0;
      default: return (a.value != 0) != (b.value != 0);
    }
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature, Kind kind) {
  if (kind == Kind::kWhere) {
    signature.expect_inputs(3, 3);
    return {Reference{kind}, signature.dtype(1), signature.broadcast_inputs()};
  }
  const int operands = kind <= Kind::kIsInf ? 1 : 2;
  signature.expect_inputs(operands, operands);
  static_cast<void>(signature.dtype());
  Reference reference{kind};
  if (kind == Kind::kIsInf) {
    reference.detect_negative = signature.flag("detect_negative", true);
    reference.detect_positive = signature.flag("detect_positive", true);
  }
  return {reference, DType::kBool, signature.broadcast_inputs()};
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return define_kinds({"not", "is_nan", "is_inf", "equal", "not_equal", "less", "less_equal",
                       "greater", "greater_equal", "and", "or", "xor", "where"},
                      plan);
}
#endif

}  // namespace firstdiff::ops::logic
