// Ops from 8-bit codes to 8-bit codes, in which each result comes from one element of each tensor.
#include "kernels/ops/quantization.h"

namespace firstdiff::ops::quantized_map {

enum class Kind { kSigmoid, kLeakyRelu, kAdd, kMul, kWhere, kConcat };

struct Reference : QuantizedOperands {
  static constexpr const char* kModule = "quantized_map";
  static constexpr int kCondition = codes(2);

  Kind kind = Kind::kAdd;
  double alpha = 0;
  int32_t axis = 0;

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    return code(context, position, real_result(context, position));
  }

 private:
  [[nodiscard]] Estimate real_result(const Context& context, int64_t position) const {
    const auto operand = [&](int tensor) {
      return real(context, tensor,
                  context.input(codes(tensor)).broadcast(context.result(), position));
    };
    const auto inexact = [&](double y, double size) {
      return Estimate{y, context.arithmetic.slack(magnitude(size))};
    };
    if (kind == Kind::kConcat) {
      const double x = joined(context, position);
      return inexact(x, x / 2);
    }
    const double x =
        operand(kind == Kind::kWhere && context.broadcast(kCondition, position).value == 0 ? 1 : 0);
    switch (kind) {
      case Kind::kSigmoid: return inexact(1 / (1 + math::exp(-x)), 1);
      case Kind::kLeakyRelu: return x >= 0 ? inexact(x, x / 2) : inexact(alpha * x, alpha * x / 2);
      case Kind::kMul: return inexact(x * operand(1), x * operand(1));
      case Kind::kAdd: {
        // A kernel may scale the codes as they are, and fold the three zero points into one term.
        const auto size = [&](int tensor) {
          return magnitude(operand(tensor)) +
                 2 * magnitude(zero(context, tensor) * scale(context, tensor));
        };
        const double origin = value_or(context, kResultZero, 0, 0) * context.value(kResultScale, 0);
        return inexact(x + operand(1), (size(0) + size(1) + magnitude(origin)) / 2);
      }
      default: return inexact(x, x / 2);
    }
  }

  [[nodiscard]] double joined(const Context& context, int64_t position) const {
    Dims index = context.result().index_of(position);
    int tensor = 0;
    for (; index[axis] >= context.input(codes(tensor)).shape[axis]; ++tensor)
      index[axis] -= context.input(codes(tensor)).shape[axis];
    return real(context, tensor, context.input(codes(tensor)).at(index));
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan_concat(Signature& signature) {
  const int tensors = std::max(signature.input_count() / Reference::kEach, 1);
  const DType dtype = check_quantized_operands(signature, tensors);
  Shape shape = signature.shape(Reference::codes(0));
  const int32_t axis = signature.axis(signature.integer("axis"), static_cast<int>(shape.size()));
  for (int tensor = 1; tensor < tensors; ++tensor) {
    Shape other = signature.shape(Reference::codes(tensor));
    if (other.size() == shape.size()) other[axis] = shape[axis] += other[axis];
    if (other != shape) signature.reject("the tensors may differ only along axis {}", axis);
  }
  return {Reference{{}, Kind::kConcat, 0, axis}, dtype, shape};
}

Plan plan(Signature& signature, Kind kind) {
  if (kind == Kind::kConcat) return plan_concat(signature);
  const int tensors = kind < Kind::kAdd ? 1 : 2;
  signature.expect_inputs(1, Reference::codes(tensors) + (kind == Kind::kWhere ? 1 : 0));
  const DType dtype = check_quantized_operands(signature, tensors);
  Shape shape = signature.broadcast(signature.shape(Reference::codes(0)),
                                    signature.shape(Reference::codes(tensors - 1)));
  if (kind == Kind::kWhere) {
    if (!signature.has_input(Reference::kCondition) ||
        signature.input(Reference::kCondition).dtype != DType::kBool)
      signature.reject("its last operand must be a condition of bools");
    shape = signature.broadcast(shape, signature.shape(Reference::kCondition));
  }
  return {Reference{{}, kind, kind == Kind::kLeakyRelu ? signature.real("alpha", 0.01) : 0}, dtype,
          shape};
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return define_kinds({"quantized_sigmoid", "quantized_leaky_relu", "quantized_add",
                       "quantized_mul", "quantized_where", "quantized_concat"},
                      plan);
}
#endif

}  // namespace firstdiff::ops::quantized_map
