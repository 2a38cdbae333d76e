// Conversion to another dtype, and the copy to another device, which may convert too.
#include "kernels/shapes/op.h"
#ifndef __CUDA_ARCH__
#include "kernels/core/device_copy.h"
#endif

namespace firstdiff::ops::cast {

struct Reference {
  static constexpr const char* kModule = "cast";

  bool bitwise = false;

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const DType from = context.input(0).dtype;
    const DType to = context.result().dtype;
    const Estimate x = context.broadcast(0, position);
    if (bitwise) {
      const uint64_t bits = context.input(0).bits(context.input(0).at(position));
      return {.value = x.value, .integer = static_cast<int64_t>(bits), .bitwise = true};
    }
    if (to == DType::kBool) return truth(x.value != 0);
    if (is_float(to)) {
      // Wide values may pass through float32 on the way, and so be rounded twice.
      const bool wide = !holds_every_value(DType::kFloat32, from);
      const double value = to == DType::kFloat8E8M0 ? magnitude(x.value) : x.value;  // No sign.
      return {value, wide ? magnitude(x.value) * context.arithmetic.compute.roundoff() : 0};
    }
    if (!is_float(from)) return x;
    const uint64_t bits = encode(to, x.value);
    const bool fits =
        decode(to, bits << unused_bits(to) >> unused_bits(to)) == math::trunc(x.value);
    return unspecified({math::trunc(x.value), 0, static_cast<int64_t>(bits)}, !fits);
  }
};

#ifndef __CUDA_ARCH__
namespace {

DType dtype_named(Signature& signature, const char* attribute) {
  const std::string name = signature.word(attribute);
  const auto dtype = find_name<DType>(name);
  if (!dtype) {
    signature.reject("'{}' is '{}'; expected one of: {}", attribute, name,
                     join(all_names<DType>(), ", "));
  }
  return *dtype;
}

Plan plan_cast(Signature& signature) {
  signature.expect_inputs(1, 1);
  return {Reference{}, dtype_named(signature, "to"), signature.shape(0)};
}

Plan plan_device_copy(Signature& signature) {
  signature.expect_inputs(1, 1);
  const auto end = [&](const char* attribute) {
    const std::string name = signature.word(attribute);
    const std::optional<int> device = device_number(name);
    if (!device) signature.reject("'{}' is '{}'; expected cpu or cuda:N", attribute, name);
    return *device;
  };
  if (end("from") == end("to"))
    signature.reject("'from' and 'to' are the same device; the op for that is 'copy'");
  const DType from = signature.dtype();
  const DType to = signature.has("out_dtype") ? dtype_named(signature, "out_dtype") : from;
  return {Reference{to == from && is_float(to)}, to, signature.shape(0)};
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return {{"cast", plan_cast}, {kDeviceCopy, plan_device_copy}};
}
#endif

}  // namespace firstdiff::ops::cast
