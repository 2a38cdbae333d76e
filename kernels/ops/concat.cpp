// Joining tensors along an axis, and splitting one.
#include "kernels/shapes/op.h"

namespace firstdiff::ops::concat {

struct Reference {
  static constexpr const char* kModule = "concat";

  int32_t axis = 0;
  bool split = false;

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    Dims index = context.result().index_of(position);
    int part = 0;
    if (split) {
      for (int i = 0; i < context.output; ++i) {
        index[axis] += context.operands[context.inputs + i].shape[axis];
      }
    } else {
      for (; index[axis] >= context.input(part).shape[axis]; ++part) {
        index[axis] -= context.input(part).shape[axis];
      }
    }
    return copy_of(context.input(part), context.input(part).at(index));
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan concat(Signature& signature) {
  signature.expect_inputs(1, Signature::kAnyNumber);
  Shape shape = signature.shape(0);
  const int32_t axis = signature.axis(signature.integer("axis"), signature.rank(0));
  for (int i = 1; i < signature.input_count(); ++i) {
    const Shape part = signature.shape(i);
    Shape expected = shape;
    if (part.size() == shape.size()) expected[axis] = part[axis];
    if (part != expected) signature.reject("the operands may differ only along axis {}", axis);
    shape[axis] += part[axis];
    element_count(shape);
  }
  return {Reference{axis, false}, signature.dtype(), shape};
}

Plan split(Signature& signature) {
  signature.expect_inputs(1, 1);
  Shape shape = signature.shape(0);
  const int32_t axis = signature.axis(signature.integer("axis", 0), signature.rank(0));
  const Shape sizes = signature.integers("sizes");
  int64_t rest = shape[axis];
  std::vector<OutputType> outputs;
  for (const int64_t size : sizes) {
    rest = size < 0 || size > rest ? -1 : rest - size;
    shape[axis] = size;
    outputs.push_back({{signature.dtype(), shape}});
  }
  if (rest != 0 || sizes.empty()) {
    signature.reject("'sizes' is {}, which does not add up to axis {}", index_text(sizes), axis);
  }
  return {Reference{axis, true}, outputs};
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"concat", concat}, {"split", split}}; }
#endif

}  // namespace firstdiff::ops::concat
