// Conversion to another dtype.
#include "kernels/op.h"

namespace firstdiff::ops::cast {

struct Reference {
  static constexpr const char* kModule = "cast";

  static Estimate element(const Context& context, int64_t position) {
    const DType from = context.input(0).dtype;
    const DType to = context.result().dtype;
    const Estimate x = context.broadcast(0, position);
    if (to == DType::kBool) return truth(x.value != 0);
    if (is_float(to)) {
      // Wide values may pass through float32 on the way, and so be rounded twice.
      const bool wide = from == DType::kFloat64 || (!is_float(from) && size_of(from) > 2);
      return {x.value, wide ? magnitude(x.value) * context.arithmetic.compute.roundoff() : 0};
    }
    if (!is_float(from)) return x;
    const uint64_t bits = encode(to, x.value);
    const auto unused = static_cast<unsigned>(64 - 8 * size_of(to));
    const bool fits = decode(to, bits << unused >> unused) == math::trunc(x.value);
    return unspecified({math::trunc(x.value), 0, static_cast<int64_t>(bits)}, !fits);
  }
};

#ifndef __CUDA_ARCH__
std::vector<OpDefinition> definitions() {
  return {{"cast", [](Signature& signature) {
             signature.expect_inputs(1, 1);
             const std::string name = signature.word("to");
             const auto to = find_name<DType>(name);
             if (!to) {
               signature.reject("'to' is '{}'; expected one of: {}", name,
                                join(all_names<DType>(), ", "));
             }
             return Plan(Reference{}, *to, signature.shape(0));
           }}};
}
#endif

}  // namespace firstdiff::ops::cast
