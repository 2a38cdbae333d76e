// The attribute `out_dtype`. Host only.
#pragma once

#include "kernels/shapes/op.h"

namespace firstdiff::ops {

inline DType out_dtype(Signature& signature, DType fallback) {
  if (!signature.has("out_dtype")) return fallback;
  return parse_name<DType>(signature.word("out_dtype"), "out_dtype");
}

/// The dtype of a sum of operand 0's elements, which must hold each of them.
inline DType widened_dtype(Signature& signature) {
  const DType from = signature.input(0).dtype;
  const DType to = out_dtype(signature, from);
  const bool wider =
      is_float(from) ? is_float(to) && size_of(to) > size_of(from) : to == DType::kInt64;
  if (to != from && !wider) {
    signature.reject("'out_dtype' is {}; it may be a wider float, or int64 for integers",
                     name_of(to));
  }
  return to;
}

}  // namespace firstdiff::ops
