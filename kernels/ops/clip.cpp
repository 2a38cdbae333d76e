// Limiting values to a range, and checking that random ones lie in theirs.
#include "kernels/shapes/op.h"

namespace firstdiff::ops::clip {

struct Reference {
  static constexpr const char* kModule = "clip";

  double low = -kInfinity;
  double high = kInfinity;
  bool drawn = false;
  bool whole = false;

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const DType dtype = context.result().dtype;
    if (drawn) return nearest_possible(dtype, context.broadcast(0, position));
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

 private:
  /// A value that could have been drawn is its own reference; any other gets the nearest such one.
  [[nodiscard]] Estimate nearest_possible(DType dtype, const Estimate& x) const {
    const double number = is_nan(x.value) ? 0 : x.value;
    const double y = math::clamp(whole ? math::nearest(number) : number, low, high);
    if (y == x.value) return x;
    return is_float(dtype) ? Estimate{y} : exact_integer(to_integer(y));
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan_drawn(Signature& signature) {
  signature.expect_inputs(1, 1);
  const DType dtype = signature.dtype();
  const double largest = is_float(dtype) ? format_of(dtype).largest() : kInfinity;
  const Reference reference{signature.real("min", -largest), signature.real("max", largest), true,
                            signature.flag("whole")};
  if (is_nan(reference.low) || is_nan(reference.high) || reference.low > reference.high) {
    signature.reject("nothing lies between {} and {}", reference.low, reference.high);
  }
  return {reference, dtype, signature.shape(0)};
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return {{"drawn", plan_drawn},
          {"clip", [](Signature& signature) {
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
