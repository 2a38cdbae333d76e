// An op whose result and allowed error are its operands. It compares an output with what another
// referee expects (kernels/referee/judging/expected_piece.h).
#include "kernels/shapes/op.h"

namespace firstdiff::ops::within {

struct Reference {
  static constexpr const char* kModule = "within";

  [[nodiscard]] static Estimate element(const Context& context, int64_t position) {
    Estimate estimate = context.broadcast(0, position);
    estimate.slack = context.broadcast(1, position).value;
    if (!is_finite(estimate.value)) estimate.exemption = Exemption::kNonfinite;
    return unspecified(estimate, is_finite(estimate.value) && !is_finite(estimate.slack));
  }
};

#ifndef __CUDA_ARCH__
std::vector<OpDefinition> definitions() {
  const auto plan = [](Signature& signature) {
    signature.expect_inputs(2, 2);
    const auto to = parse_name<DType>(signature.word("to"), "to");
    const DType from = signature.input(0).dtype;
    if (from != to && !(is_float(from) && is_float(to)))
      signature.reject("only floats may change their dtype");
    return Plan(Reference{}, to, signature.broadcast_inputs());
  };
  return {{"within", plan}};
}
#endif

}  // namespace firstdiff::ops::within
