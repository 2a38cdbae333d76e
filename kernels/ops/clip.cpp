// Limiting values to a range.
#include "kernels/shapes/op.h"

namespace firstdiff::ops::clip {

struct Reference {
  static constexpr const char* kModule = "clip";

  double low = -kInfinity;
  double high = kInfinity;

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const DType dtype = context.result().dtype;
    const auto limit = [&](int i, double given) {
      if (context.has(i)) return copy_of(context.input(i), 0);
      return Estimate{given, 0, static_cast<int64_t>(encode(dtype, given))};
    };
    Estimate y = context.broadcast(0, position);
    const Estimate least = limit(1, low);
    const Estimate most = limit(2, high);
    if (least.value > -kInfinity && is_less(dtype, y, least)) y = least;
    if (most.value < kInfinity && is_less(dtype, most, y)) y = most;
    return unspecified(y, is_nan(y.value) || is_nan(least.value) || is_nan(most.value));
  }
};

#ifndef __CUDA_ARCH__
std::vector<OpDefinition> definitions() {
  return {{"clip", [](Signature& signature) {
             signature.expect_inputs(1, 3);
             for (int i = 1; i < 3; ++i) {
               if (signature.has_input(i) && signature.input(i).count() != 1) {
                 signature.reject("each limit must have one element");
               }
             }
             return Plan(
                 Reference{signature.real("min", -kInfinity), signature.real("max", kInfinity)},
                 signature.dtype(), signature.shape(0));
           }}};
}
#endif

}  // namespace firstdiff::ops::clip
