// Ops that keep the elements in their row-major order.
#include "kernels/shapes/op.h"
#ifndef __CUDA_ARCH__
#include <algorithm>
#endif

namespace firstdiff::ops::reshape {

struct Reference {
  static constexpr const char* kModule = "reshape";

  static Estimate element(const Context& context, int64_t position) {
    return copy_of(context.input(0), context.input(0).at(position));
  }
};

#ifndef __CUDA_ARCH__
namespace {

enum class Kind { kCopy, kReshape, kFlatten };

Shape reshaped(Signature& signature) {
  const Shape asked = signature.integers("shape");
  const int64_t count = signature.input(0).count();
  Shape shape = asked;
  const auto rest = std::ranges::find(shape, -1);
  if (rest != shape.end()) *rest = 1;
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    signature.reject("'shape' is {}, but may have only one -1", index_text(asked));
  }
  if (rest != shape.end()) *rest = count / std::max<int64_t>(element_count(shape), 1);
  if (element_count(shape) != count) {
    signature.reject("{} elements do not fill the shape {}", count, index_text(asked));
  }
  return shape;
}

Shape flattened(Signature& signature) {
  const Operand x = operand_of(signature.input(0));
  const int64_t given = signature.integer("axis", 1);
  const int axis = given == x.rank ? x.rank : signature.axis(given, x.rank);
  return {x.span(0, axis), x.span(axis, x.rank)};
}

Plan plan(Signature& signature, Kind kind) {
  signature.expect_inputs(1, 1);
  if (kind == Kind::kCopy) return {Reference{}, signature.dtype(), signature.shape(0)};
  return {Reference{}, signature.dtype(),
          kind == Kind::kReshape ? reshaped(signature) : flattened(signature)};
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return define_kinds({"copy", "reshape", "flatten"}, plan);
}
#endif

}  // namespace firstdiff::ops::reshape
