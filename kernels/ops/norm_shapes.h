// What the shape rules of the normalisations and of their gradients share. Host only.
#pragma once

#include "kernels/core/views.h"
#include "kernels/ops/norm_sets.h"

namespace firstdiff::ops {

struct NormShapes {
  NormSets sets;
  Shape statistics;
  Shape parameters;
};

inline NormShapes read_norm_shapes(Signature& signature, NormKind kind, int input) {
  const Operand x = operand_of(signature.input(input));
  Shape shape = signature.shape(input);
  if (kind == NormKind::kLayer || kind == NormKind::kRms) {
    const int32_t axis = signature.axis(signature.integer("axis", -1), x.rank);
    const int64_t rows = x.span(0, axis);
    const int64_t length = x.span(axis, x.rank);
    const Shape normalised(shape.begin() + axis, shape.end());
    std::fill(shape.begin() + axis, shape.end(), 1);
    return {{{1, rows, length}, {rows, length, 1}}, shape, normalised};
  }
  if (x.rank < 2) signature.reject("the input needs a batch axis and a channel axis");
  const Sets channels{shape[0], shape[1], x.span(2, x.rank)};
  if (kind == NormKind::kBatch) return {{channels, channels}, {shape[1]}, {shape[1]}};
  const int64_t groups = kind == NormKind::kGroup ? signature.integer("groups") : shape[1];
  if (kind == NormKind::kGroup && (groups < 1 || groups > shape[1] || shape[1] % groups != 0)) {
    signature.reject("its {} channels do not make {} equal groups", shape[1], groups);
  }
  const Sets grouped{1, shape[0] * groups,
                     (kind == NormKind::kGroup ? shape[1] / groups : 1) * channels.inner};
  return {{grouped, channels}, {shape[0], groups}, {shape[1]}};
}

/// An operand that is left out passes.
inline void expect_floats(const Signature& signature, int input, const char* name,
                          const Shape& shape) {
  if (!signature.has_input(input)) return;
  if (signature.shape(input) != shape || !is_float(signature.input(input).dtype)) {
    signature.reject("operand {}, the {}, must be floats of shape {}", input, name,
                     shape_text(shape));
  }
}

inline DType read_float_dtype(Signature& signature, const std::string& name, DType fallback) {
  if (!signature.has(name)) return fallback;
  constexpr std::array kFloats{DType::kFloat64, DType::kFloat32, DType::kFloat16, DType::kBFloat16};
  return kFloats.at(signature.choice<size_t>(name, {"float64", "float32", "float16", "bfloat16"}));
}

inline double read_norm_epsilon(Signature& signature) {
  const double epsilon = signature.real("epsilon", 1e-5);
  if (epsilon < 0 || !is_finite(epsilon)) {
    signature.reject("'epsilon' is {}, but must be finite and not negative", epsilon);
  }
  return epsilon;
}

inline bool has_strided_input(const Signature& signature) {
  for (int i = 0; i < signature.input_count(); ++i) {
    if (signature.has_input(i) && !operand_of(signature.input(i)).dense) return true;
  }
  return false;
}

}  // namespace firstdiff::ops
