// Picking slices by index, as an embedding does.
#include "kernels/op.h"

namespace firstdiff::ops::gather {

struct Reference {
  static constexpr const char* kModule = "gather";

  int32_t axis = 0;

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Operand& x = context.input(0);
    const Operand& indices = context.input(1);
    const int64_t inner = x.span(axis + 1, x.rank);
    const int64_t size = x.shape[axis];
    const int64_t index = indices.integer(indices.at(position / inner % indices.size));
    if (index < -size || index >= size) return {.leeway = Leeway::kInvalid};
    const int64_t line =
        position / inner / indices.size * size + (index < 0 ? index + size : index);
    return copy_of(x, x.at(line * inner + position % inner));
  }
};

#ifndef __CUDA_ARCH__
std::vector<OpDefinition> definitions() {
  return {{"gather", [](Signature& signature) {
             signature.expect_inputs(2, 2);
             if (is_float(signature.input(1).dtype))
               signature.reject("the indices must be integers");
             const int32_t axis = signature.axis(signature.integer("axis", 0), signature.rank(0));
             const Shape indices = signature.shape(1);
             Shape shape = signature.shape(0);
             shape.insert(shape.erase(shape.begin() + axis), indices.begin(), indices.end());
             return Plan(Reference{axis}, signature.dtype(0, 1), shape);
           }}};
}
#endif

}  // namespace firstdiff::ops::gather
