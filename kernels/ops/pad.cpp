// Padding, and cropping by negative pads.
#include "kernels/shapes/op.h"

namespace firstdiff::ops::pad {

enum class Mode { kConstant, kReflect, kEdge, kWrap };

struct Reference {
  static constexpr const char* kModule = "pad";

  Dims added{};    ///< Elements before the kept ones.
  Dims cropped{};  ///< Elements of the input that are dropped before the kept ones.
  Dims kept{};
  Mode mode = Mode::kConstant;
  double value = 0;

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Operand& x = context.input(0);
    Dims index = context.result().index_of(position);
    for (int axis = 0; axis < x.rank; ++axis) {
      const int64_t at = index[axis] - added[axis];
      const bool inside = at >= 0 && at < kept[axis];
      if (!inside && mode == Mode::kConstant) {
        return context.has(1) ? copy_of(context.input(1), 0)
                              : Estimate{value, 0, to_integer(value)};
      }
      index[axis] = cropped[axis] + (inside ? at : folded(at, kept[axis]));
    }
    return copy_of(x, x.at(index));
  }

 private:
  [[nodiscard]] int64_t folded(int64_t at, int64_t size) const {
    if (mode == Mode::kEdge || size == 1) return at < 0 ? 0 : size - 1;
    const int64_t period = mode == Mode::kWrap ? size : 2 * size - 2;
    const int64_t phase = (at % period + period) % period;
    return phase < size ? phase : period - phase;
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature) {
  signature.expect_inputs(1, 2);
  if (signature.has_input(1) && signature.input(1).count() != 1) {
    signature.reject("the value must have one element");
  }
  Shape shape = signature.shape(0);
  const Shape pads = signature.integers("pads", 2 * shape.size(), -(int64_t{1} << 31));
  Reference reference{
      .mode = signature.choice<Mode>("mode", {"constant", "reflect", "edge", "wrap"}),
      .value = signature.real("value", 0)};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t end = pads[shape.size() + axis];
    reference.added[axis] = math::max<int64_t>(pads[axis], 0);
    reference.cropped[axis] = reference.added[axis] - pads[axis];
    reference.kept[axis] = shape[axis] - reference.cropped[axis] + math::min<int64_t>(end, 0);
    shape[axis] += pads[axis] + end;
    const bool needs_data = reference.mode != Mode::kConstant && shape[axis] > 0;
    if (shape[axis] < 0 || (needs_data && reference.kept[axis] < 1)) {
      signature.reject("'pads' is {}, which leaves nothing of axis {}", index_text(pads), axis);
    }
  }
  return {reference, signature.dtype(), shape};
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"pad", plan}}; }
#endif

}  // namespace firstdiff::ops::pad
