// Operations on the bits of broadcast integers.
#include "kernels/shapes/op.h"

namespace firstdiff::ops::bitwise {

enum class Kind { kNot, kAnd, kOr, kXor, kShiftLeft, kShiftRight };

struct Reference {
  static constexpr const char* kModule = "bitwise";

  Kind kind = Kind::kNot;

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const DType dtype = context.result().dtype;
    const Estimate first = context.broadcast(0, position);
    const auto a = static_cast<uint64_t>(first.integer);
    const auto b =
        context.has(1) ? static_cast<uint64_t>(context.broadcast(1, position).integer) : 0;
    const uint64_t ones = dtype == DType::kBool ? 1 : ~uint64_t{0};
    const auto width = static_cast<uint64_t>(8 * size_of(dtype));
    const auto result = [](uint64_t bits) { return exact_integer(static_cast<int64_t>(bits)); };
    // ONNX shifts everything out if the count is too large; processors take it modulo the width.
    const auto shifted = [&](uint64_t bits) { return unspecified(result(bits), b >= width); };
    const uint64_t fill = first.value < 0 ? ones : 0;
    switch (kind) {
      case Kind::kNot: return result(a ^ ones);
      case Kind::kAnd: return result(a & b);
      case Kind::kOr: return result(a | b);
      case Kind::kXor: return result(a ^ b);
      case Kind::kShiftLeft: return shifted(b < width ? a << b : 0);
      default: return shifted(b < width ? ((a ^ fill) >> b) ^ fill : fill);
    }
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature, Kind kind) {
  const int operands = kind == Kind::kNot ? 1 : 2;
  signature.expect_inputs(operands, operands);
  if (is_float(signature.dtype())) signature.reject("it needs integers");
  return {Reference{kind}, signature.dtype(), signature.broadcast_inputs()};
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return define_kinds(
      {"bitwise_not", "bitwise_and", "bitwise_or", "bitwise_xor", "shift_left", "shift_right"},
      plan);
}
#endif

}  // namespace firstdiff::ops::bitwise
