// NumPy's .npy format, versions 1 to 3.
#pragma once

#include <string>
#include <string_view>

#include "formats/core/array.h"

namespace firstdiff {

/// No header is longer than this. NumPy itself refuses those above 10,000 bytes.
constexpr int64_t kNpyHeadBytes = 16384;

/// The array in `bytes`, of which `head` is the first kNpyHeadBytes. `what` names it in errors.
ArrayPtr parse_npy(std::string_view head, ArrayPtr bytes, const std::string& what);

/// Everything that precedes the values. npy has no bfloat16.
std::string npy_header(const TensorType& type);

}  // namespace firstdiff
